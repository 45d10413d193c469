#include "runtime/text/grammar/property_types.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_containers.h"

namespace ropewalk::grammar {
namespace {

// 2.0 is an integer, but is written as a fraction.
unsigned WrittenType(const Json& value) {
  return value.is_number_float() ? kFraction : TypeOf(value);
}

unsigned ValueTypes(SchemaDocument& document, Schemas schemas) {
  unsigned types = 0;
  for (const Schemas& own : DecidedCases(document, std::move(schemas))) {
    if (const auto values = ListedValues(document, own)) {
      for (const Json* value : *values) types |= WrittenType(*value);
    } else {
      types |= TypesToWrite(document, own);
    }
  }
  return types;
}

void AddPropertyTypes(SchemaDocument& document, const Schemas& schemas, PropertyTypes& types) {
  const auto objects = ListedValues(document, schemas);
  if (!objects) {
    return ForEachProperty(document, schemas, [&](Schemas value, const std::string* key) {
      (key != nullptr ? types.declared[*key] : types.others) |=
          ValueTypes(document, std::move(value));
    });
  }
  for (const Json* object : *objects) {
    if (!object->is_object()) continue;
    for (const auto& item : object->items())
      types.declared[item.key()] |= WrittenType(item.value());
  }
}

}  // namespace

unsigned PropertyTypes::Of(std::string_view key) const {
  const auto found = declared.find(key);
  return found != declared.end() ? found->second : others;
}

PropertyTypes FindPropertyTypes(const Json& schema, Budget& budget) {
  try {
    SchemaDocument document(schema, /*strict=*/false, budget);
    PropertyTypes types;
    for (const Schemas& own : DecidedCases(document, {&schema})) {
      AddPropertyTypes(document, own, types);
    }
    return types;
  } catch (const Refusal&) {
    return {.others = kAnyType};
  }
}

}  // namespace ropewalk::grammar
