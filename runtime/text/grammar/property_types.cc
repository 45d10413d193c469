#include "runtime/text/grammar/property_types.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_shapes.h"

namespace ropewalk::grammar {
namespace {

// 2.0 is an integer, but is written as a fraction.
unsigned WrittenType(const Json& value) {
  return value.is_number_float() ? kFraction : TypeOf(value);
}

unsigned ValueTypes(SchemaDocument& document, const Conditions& conditions, Schemas schemas) {
  unsigned types = 0;
  for (const Schemas& own : DecidedCases(document, std::move(schemas), conditions)) {
    if (const auto values = ListedValues(document, own)) {
      for (const Json* value : *values) types |= WrittenType(*value);
    } else {
      types |= TypesToWrite(document, own);
    }
  }
  return types;
}

void AddPropertyTypes(SchemaDocument& document, const Conditions& conditions,
                      const Schemas& schemas, PropertyTypes& types) {
  const ObjectShape shape(document, schemas);
  for (const std::string& name : shape.names) {
    types.declared[name] |= ValueTypes(document, conditions, shape.DeclaredSchemas(name));
  }
  for (const Dfa* keys : shape.Patterns()) {
    types.others |= ValueTypes(document, conditions, shape.UndeclaredSchemas(keys));
  }
  if (shape.open)
    types.others |= ValueTypes(document, conditions, shape.UndeclaredSchemas(nullptr));
}

}  // namespace

unsigned PropertyTypes::Of(std::string_view key) const {
  const auto found = declared.find(key);
  return found != declared.end() ? found->second : others;
}

PropertyTypes FindPropertyTypes(const Json& schema, Budget& budget) {
  SchemaDocument document(schema, /*strict=*/false, budget);
  // A grammar may take a oneOf for an anyOf, which gives it more types and never fewer.
  for (const Conditions& conditions : {Conditions{.exclusive = false}, Conditions::None()}) {
    PropertyTypes types;
    const bool found = budget.Attempt(/*percent=*/50, [&] {
      for (const Schemas& own : DecidedCases(document, {&schema}, conditions)) {
        AddPropertyTypes(document, conditions, own, types);
      }
    });
    if (found) return types;
  }
  return {.others = kAnyType};
}

}  // namespace ropewalk::grammar
