#include "runtime/text/grammar/schema_scalars.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "runtime/text/grammar/pattern.h"

namespace ropewalk::grammar {
namespace {

using NamedTypes = std::pair<std::string_view, unsigned>;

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

unsigned TypesNamed(SchemaDocument& document, const Json& schema, const Json& name) {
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

unsigned DerivedTypes(SchemaDocument& document, const Schemas& schemas) {
  unsigned allowed = kAnyType;
  for (const Json* schema : schemas) {
    if (const Json* bits = document.FindDerived(*schema, kTypeBits))
      allowed &= bits->get<unsigned>();
  }
  return allowed;
}

// Equal for scalars that JSON Schema holds equal.
std::string Canonical(const Json& value, Budget& budget) {
  std::string text = value.is_number() ? PlainDecimal(value) : value.dump();
  budget.Spend(8 + text.size() / 2);
  return text;
}

std::set<std::string> CanonicalScalars(const Values& values, Budget& budget) {
  std::set<std::string> keys;
  for (const Json* value : values) {
    if (value->is_primitive()) keys.insert(Canonical(*value, budget));
  }
  return keys;
}

Values Items(const Json& list) {
  Values values;
  for (const Json& value : list) values.push_back(&value);
  return values;
}

Values ExcludedValues(SchemaDocument& document, const Schemas& schemas) {
  Values values;
  for (const Json* schema : schemas) {
    const Json* list = document.FindDerived(*schema, kNotEnum);
    if (list != nullptr) std::ranges::copy(Items(*list), std::back_inserter(values));
  }
  return values;
}

// A language that starts as all texts, and that keywords narrow one by one.
class Narrowing {
 public:
  explicit Narrowing(SchemaDocument& document) : document_(document) {}

  void Keep(const Json& schema, std::string_view keyword, const std::function<Dfa()>& make) {
    Apply(schema, keyword,
          [&] { return language_ ? Intersect(*language_, make(), budget()) : make(); });
  }
  void Drop(const Json& schema, const std::function<Dfa()>& make) {
    Apply(schema, "not", [&] { return Subtract(language_.value_or(AnyText()), make(), budget()); });
  }
  void Apply(const Json& schema, std::string_view keyword, const std::function<Dfa()>& make) {
    document_.Enforce(schema, fmt::format("\"{}\"", keyword), [&] { language_ = make(); });
  }
  std::optional<Dfa>& language() { return language_; }

 private:
  Budget& budget() { return document_.budget(); }

  SchemaDocument& document_;
  std::optional<Dfa> language_;
};

Dfa Copy(const Dfa& language, Budget& budget) {
  for (const Dfa::State& state : language.states) budget.Spend(4 + state.edges.size());
  return language;
}

}  // namespace

unsigned TypeOf(const Json& value) {
  if (value.is_number()) {
    return value.get<double>() == std::floor(value.get<double>()) ? kInteger : kFraction;
  }
  return std::ranges::find(kTypeNames, value.type_name(), &NamedTypes::first)->second;
}

unsigned AllowedTypes(SchemaDocument& document, const Schemas& schemas) {
  return DeclaredTypes(document, schemas) & DerivedTypes(document, schemas);
}

unsigned TypesToWrite(SchemaDocument& document, const Schemas& schemas) {
  const unsigned allowed = AllowedTypes(document, schemas);
  if (DeclaredTypes(document, schemas) != kAnyType) return allowed;
  unsigned implied = 0;
  for (const Json* schema : schemas) {
    if (document.IsDerived(*schema)) continue;
    if (!ListsOf(document, *schema).empty()) return allowed;
    for (const auto& [keyword, types] : kKeywordTypes) {
      if (document.Find(*schema, keyword, Shape::kAny) != nullptr) implied |= types;
    }
  }
  return implied != 0 ? implied & allowed : allowed;
}

std::optional<Dfa> StringLanguage(SchemaDocument& document, const Schemas& schemas) {
  Budget& budget = document.budget();
  Narrowing strings(document);
  for (const Json* schema : schemas) {
    if (const Json* pattern = document.Find(*schema, "pattern", Shape::kString)) {
      if (const Dfa* matches = document.PatternLanguage(*schema, pattern->get<std::string>())) {
        strings.Keep(*schema, "pattern", [&] { return Copy(*matches, budget); });
      }
    }
    if (const Dfa* format = document.FormatLanguage(*schema)) {
      strings.Keep(*schema, "format", [&] { return Copy(*format, budget); });
    }
    if (const Json* pattern = document.FindDerived(*schema, kNotPattern)) {
      if (const Dfa* matches = document.PatternLanguage(*schema, pattern->get<std::string>())) {
        strings.Drop(*schema, [&] { return Copy(*matches, budget); });
      }
    }
  }
  std::vector<std::string> excluded;
  for (const Json* value : ExcludedValues(document, schemas)) {
    if (value->is_string()) excluded.push_back(value->get<std::string>());
  }
  if (!excluded.empty()) strings.Drop(*schemas[0], [&] { return OneOf(excluded, budget); });
  const Count length = document.Bounds(schemas, "minLength", "maxLength");
  if (strings.language() && length != Count()) {
    strings.Apply(*schemas[0], length.most != kUnbounded ? "maxLength" : "minLength",
                  [&] { return WithLength(*strings.language(), length, budget); });
  }
  return std::move(strings.language());
}

Dfa KeyLanguage(SchemaDocument& document, const Schemas& schemas) {
  std::vector<std::string> names;
  if (const auto values = ListedValues(document, schemas)) {
    for (const Json* value : *values) {
      if (value->is_string()) names.push_back(value->get<std::string>());
    }
  } else if ((AllowedTypes(document, schemas) & kString) != 0) {
    if (std::optional<Dfa> language = StringLanguage(document, schemas))
      return *std::move(language);
    return WithLength(AnyText(), document.Bounds(schemas, "minLength", "maxLength"),
                      document.budget());
  }
  return OneOf(names, document.budget());
}

std::vector<NumberBound> BoundsOf(SchemaDocument& document, const Json& schema) {
  std::vector<NumberBound> bounds;
  for (const bool lower : {true, false}) {
    const std::string_view exclusive_name = lower ? "exclusiveMinimum" : "exclusiveMaximum";
    const Json* exclusive = document.Find(schema, exclusive_name, Shape::kAny);
    const bool is_flag = exclusive != nullptr && exclusive->is_boolean();  // as in draft 4
    if (const Json* bound = document.Find(schema, lower ? "minimum" : "maximum", Shape::kNumber)) {
      bounds.push_back({bound, lower, is_flag && exclusive->get<bool>()});
    }
    if (is_flag) continue;
    if (const Json* bound = document.Find(schema, exclusive_name, Shape::kNumber)) {
      bounds.push_back({bound, lower, /*exclusive=*/true});
    }
  }
  return bounds;
}

const Json* StepOf(SchemaDocument& document, const Json& schema) {
  const Json* step = document.Find(schema, "multipleOf", Shape::kNumber);
  if (step == nullptr || step->get<double>() > 0) return step;
  document.Reject(schema, "\"multipleOf\" must be above 0");
  return nullptr;
}

std::optional<Dfa> NumberLanguage(SchemaDocument& document, const Schemas& schemas) {
  Budget& budget = document.budget();
  Narrowing numbers(document);
  for (const Json* schema : schemas) {
    for (const NumberBound& bound : BoundsOf(document, *schema)) {
      numbers.Keep(*schema, bound.lower ? "minimum" : "maximum", [&] {
        return (bound.lower ? AtLeast : AtMost)(PlainDecimal(*bound.value), bound.exclusive,
                                                budget);
      });
    }
    if (const Json* step = StepOf(document, *schema)) {
      numbers.Keep(*schema, "multipleOf", [&] { return MultiplesOf(PlainDecimal(*step), budget); });
    }
    if (const Json* step = document.FindDerived(*schema, kNotMultipleOf)) {
      numbers.Drop(*schema, [&] { return MultiplesOf(PlainDecimal(*step), budget); });
    }
  }
  if ((DerivedTypes(document, schemas) & kInteger) == 0) {
    numbers.Drop(*schemas[0], [&] { return MultiplesOf("1", budget); });
  }
  for (const Json* value : ExcludedValues(document, schemas)) {
    if (!value->is_number()) continue;
    const std::string text = PlainDecimal(*value);
    numbers.Drop(*schemas[0], [&] {
      return Intersect(AtLeast(text, /*exclusive=*/false, budget),
                       AtMost(text, /*exclusive=*/false, budget), budget);
    });
  }
  return std::move(numbers.language());
}

std::vector<Values> ListsOf(SchemaDocument& document, const Json& schema) {
  std::vector<Values> lists;
  if (const Json* value = document.Find(schema, "const", Shape::kAny)) lists.push_back({value});
  if (const Json* list = document.Find(schema, "enum", Shape::kList)) {
    document.budget().Spend(list->size() / 4);
    lists.push_back(Items(*list));
  }
  return lists;
}

unsigned ListedContainers(SchemaDocument& document, const Schemas& schemas) {
  unsigned common = kContainers;
  for (const Json* schema : schemas) {
    for (const Values& list : ListsOf(document, *schema)) {
      unsigned types = 0;
      for (const Json* value : list) types |= value->is_structured() ? TypeOf(*value) : 0;
      common &= types;
    }
  }
  return common;
}

std::optional<Values> CommonScalars(SchemaDocument& document, const Schemas& schemas) {
  Budget& budget = document.budget();
  std::vector<Values> lists;
  for (const Json* schema : schemas) {
    std::ranges::move(ListsOf(document, *schema), std::back_inserter(lists));
  }
  if (lists.empty()) return std::nullopt;
  Values common = std::move(lists[0]);
  const unsigned types = AllowedTypes(document, schemas) & ~kContainers;
  std::erase_if(common, [types](const Json* value) { return (TypeOf(*value) & types) == 0; });
  for (size_t i = 1; i < lists.size(); ++i) {
    const std::set<std::string> keys = CanonicalScalars(lists[i], budget);
    std::erase_if(common, [&](const Json* v) { return !keys.contains(Canonical(*v, budget)); });
  }
  return WithoutExcluded(document, schemas, std::move(common));
}

Values WithoutExcluded(SchemaDocument& document, const Schemas& schemas, Values scalars) {
  Budget& budget = document.budget();
  std::set<std::string> seen = CanonicalScalars(ExcludedValues(document, schemas), budget);
  std::erase_if(scalars, [&](const Json* v) { return !seen.insert(Canonical(*v, budget)).second; });
  return scalars;
}

Values WordsToWrite(SchemaDocument& document, const Schemas& schemas, unsigned types) {
  static const Json words = {nullptr, true, false};
  Values values = Items(words);
  std::erase_if(values, [types](const Json* word) { return (TypeOf(*word) & types) == 0; });
  return WithoutExcluded(document, schemas, std::move(values));
}

std::optional<Values> ListedValues(SchemaDocument& document, const Schemas& schemas) {
  std::optional<Values> values = CommonScalars(document, schemas);
  // A listed array or object has become a derived schema of that type alone.
  if (!values || (AllowedTypes(document, schemas) & ListedContainers(document, schemas)) != 0) {
    return std::nullopt;
  }
  unsigned present = 0;
  for (const Json* value : *values) present |= TypeOf(*value);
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
