#include "runtime/text/grammar/schema_scalars.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "runtime/text/grammar/numbers.h"

namespace ropewalk::grammar {
namespace {

using NamedTypes = std::pair<std::string_view, unsigned>;

constexpr unsigned kNumber = kInteger | kFraction;
constexpr NamedTypes kTypeNames[] = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
    {"string", kString}, {"array", kArray},     {"object", kObject}};
constexpr NamedTypes kKeywordTypes[] = {
    {"properties", kObject},        {"required", kObject},      {"additionalProperties", kObject},
    {"patternProperties", kObject}, {"propertyNames", kObject}, {"minProperties", kObject},
    {"maxProperties", kObject},     {"items", kArray},          {"prefixItems", kArray},
    {"minItems", kArray},           {"maxItems", kArray},       {"uniqueItems", kArray},
    {"pattern", kString},           {"minLength", kString},     {"maxLength", kString},
    {"minimum", kNumber},           {"maximum", kNumber},       {"exclusiveMinimum", kNumber},
    {"exclusiveMaximum", kNumber},  {"multipleOf", kNumber}};

unsigned TypesNamed(const SchemaDocument& document, const Json& schema, const Json& name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name.is_string() && name.get_ref<const std::string&>() == known) return types;
  }
  document.Reject(schema,
                  "\"type\" must be null, boolean, integer, number, string, array or object");
  return kAnyType;
}

unsigned DeclaredTypes(SchemaDocument& document, const Schemas& schemas) {
  unsigned allowed = kAnyType;
  for (const Json* schema : schemas) {
    const Json* type = document.Find(*schema, "type", Shape::kAny);
    if (type == nullptr) continue;
    document.budget().Spend(type->size());
    unsigned types = type->is_array() ? 0 : TypesNamed(document, *schema, *type);
    if (type->is_array()) {
      for (const Json& name : *type) types |= TypesNamed(document, *schema, name);
    }
    allowed &= types;
  }
  return allowed;
}

std::string PlainDecimal(const Json& number) {
  if (!number.is_number_float()) return number.dump();
  std::array<char, 400> text{};  // a double has at most 309 digits, or 324 after the point
  const double value = number.get<double>() + 0.0;
  return {
      text.data(),
      std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed).ptr};
}

// Equal for values that JSON Schema holds equal.
std::string Canonical(const Json& value) {
  if (value.is_number()) return PlainDecimal(value);
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back(Json(item.key()).dump() + Canonical(item.value()));
  }
  std::ranges::sort(parts);
  std::string text = value.type_name();
  for (const std::string& part : parts) text += part;
  return text + ";";
}

// The values that are in every `enum` and `const`.
std::optional<std::vector<const Json*>> CommonValues(SchemaDocument& document,
                                                     const Schemas& schemas) {
  std::optional<std::vector<const Json*>> common;
  const auto key = [&](const Json* value) {
    std::string text = Canonical(*value);
    document.budget().Spend(8 + text.size());
    return text;
  };
  const auto keep = [&](std::vector<const Json*> values) {
    std::set<std::string> keys;
    for (const Json* value : values) keys.insert(key(value));
    if (!common) common = std::move(values);
    std::erase_if(*common, [&](const Json* value) { return !keys.contains(key(value)); });
  };
  for (const Json* schema : schemas) {
    if (const Json* value = document.Find(*schema, "const", Shape::kAny)) keep({value});
    if (const Json* list = document.Find(*schema, "enum", Shape::kList)) {
      std::vector<const Json*> values;
      for (const Json& value : *list) values.push_back(&value);
      keep(std::move(values));
    }
  }
  return common;
}

void Narrow(std::optional<Dfa>& language, const Dfa& other, Budget& budget) {
  language = Intersect(language ? *language : other, other, budget);
}

void NarrowByBound(SchemaDocument& document, const Json& schema, bool lower,
                   std::optional<Dfa>& language) {
  const auto narrow = [&](const Json& bound, bool exclusive) {
    Budget& budget = document.budget();
    Narrow(language, (lower ? AtLeast : AtMost)(PlainDecimal(bound), exclusive, budget), budget);
  };
  const std::string_view exclusive_name = lower ? "exclusiveMinimum" : "exclusiveMaximum";
  const Json* exclusive = document.Find(schema, exclusive_name, Shape::kAny);
  const bool is_flag = exclusive != nullptr && exclusive->is_boolean();  // as in draft 4
  if (const Json* bound = document.Find(schema, lower ? "minimum" : "maximum", Shape::kNumber)) {
    narrow(*bound, is_flag && exclusive->get<bool>());
  }
  if (is_flag) return;
  if (const Json* bound = document.Find(schema, exclusive_name, Shape::kNumber)) {
    narrow(*bound, /*exclusive=*/true);
  }
}

}  // namespace

unsigned TypeOf(const Json& value) {
  if (value.is_number()) {
    return value.get<double>() == std::floor(value.get<double>()) ? kInteger : kFraction;
  }
  return std::ranges::find(kTypeNames, value.type_name(), &NamedTypes::first)->second;
}

unsigned TypesToWrite(SchemaDocument& document, const Schemas& schemas) {
  const unsigned declared = DeclaredTypes(document, schemas);
  if (declared != kAnyType) return declared;
  unsigned implied = 0;
  for (const Json* schema : schemas) {
    for (const auto& [keyword, types] : kKeywordTypes) {
      if (document.Find(*schema, keyword, Shape::kAny) != nullptr) implied |= types;
    }
  }
  return implied != 0 ? implied : kAnyType;
}

std::optional<Dfa> StringLanguage(SchemaDocument& document, const Schemas& schemas) {
  std::optional<Dfa> language;
  for (const Json* schema : schemas) {
    if (const Json* pattern = document.Find(*schema, "pattern", Shape::kString)) {
      const Dfa* matches = document.PatternLanguage(*schema, pattern->get<std::string>());
      if (matches != nullptr) Narrow(language, *matches, document.budget());
    }
    if (const Dfa* format = document.FormatLanguage(*schema)) {
      Narrow(language, *format, document.budget());
    }
  }
  const Count length = document.Bounds(schemas, "minLength", "maxLength");
  if (!language || length == Count()) return language;
  return WithLength(*language, length, document.budget());
}

Dfa KeyLanguage(SchemaDocument& document, const Schemas& schemas) {
  for (const Json* schema : schemas) {
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (document.Find(*schema, keyword, Shape::kAny) == nullptr) continue;
      document.Reject(*schema, fmt::format("\"{}\" is not supported in propertyNames", keyword));
    }
  }
  std::vector<std::string> names;
  if (const auto values = ListedValues(document, schemas)) {
    for (const Json* value : *values) {
      if (value->is_string()) names.push_back(value->get<std::string>());
    }
  } else if ((DeclaredTypes(document, schemas) & kString) != 0) {
    if (std::optional<Dfa> language = StringLanguage(document, schemas))
      return *std::move(language);
    return WithLength(AnyText(), document.Bounds(schemas, "minLength", "maxLength"),
                      document.budget());
  }
  return OneOf(names, document.budget());
}

std::optional<Dfa> NumberLanguage(SchemaDocument& document, const Schemas& schemas) {
  std::optional<Dfa> language;
  for (const Json* schema : schemas) {
    NarrowByBound(document, *schema, /*lower=*/true, language);
    NarrowByBound(document, *schema, /*lower=*/false, language);
    const Json* step = document.Find(*schema, "multipleOf", Shape::kNumber);
    if (step == nullptr) continue;
    if (step->get<double>() > 0) {
      Narrow(language, MultiplesOf(PlainDecimal(*step), document.budget()), document.budget());
    } else {
      document.Reject(*schema, "\"multipleOf\" must be above 0");
    }
  }
  return language;
}

std::optional<std::vector<const Json*>> ListedValues(SchemaDocument& document,
                                                     const Schemas& schemas) {
  std::optional<std::vector<const Json*>> values = CommonValues(document, schemas);
  if (!values) return values;
  const unsigned types = DeclaredTypes(document, schemas);
  std::erase_if(*values, [types](const Json* value) { return (TypeOf(*value) & types) == 0; });
  unsigned present = 0;
  for (const Json* value : *values) present |= TypeOf(*value);
  for (const auto& [keyword, about] : kKeywordTypes) {
    if ((about & present & (kArray | kObject)) == 0) continue;
    for (const Json* schema : schemas) {
      if (document.Find(*schema, keyword, Shape::kAny) == nullptr) continue;
      document.Reject(*schema,
                      fmt::format("\"{}\" is not supported beside enum or const", keyword));
    }
  }

  const auto strings = (present & kString) != 0 ? StringLanguage(document, schemas) : std::nullopt;
  const auto numbers = (present & kNumber) != 0 ? NumberLanguage(document, schemas) : std::nullopt;
  const Count length = document.Bounds(schemas, "minLength", "maxLength");
  std::erase_if(*values, [&](const Json* value) {
    if (value->is_number()) return numbers && !numbers->Matches(PlainDecimal(*value));
    if (!value->is_string()) return false;
    const auto& text = value->get_ref<const std::string&>();
    const size_t size = CodePoints(text).size();
    return size < length.least || size > length.most || (strings && !strings->Matches(text));
  });
  return values;
}

}  // namespace ropewalk::grammar
