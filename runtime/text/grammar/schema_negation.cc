
#include <algorithm>
#include <utility>

#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_containers.h"
#include "runtime/text/grammar/schema_document.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

// The ways for a case's values, of the types that `overlap`, to break an excluded schema.
class Breaches {
 public:
  Breaches(SchemaDocument& document, const Case& own, unsigned overlap)
      : document_(document), own_(own), overlap_(overlap) {}

  std::vector<Case> Of(Schemas excluded) && {
    // Up to draft 7, what stands beside a reference has no effect.
    std::erase_if(excluded,
                  [&](const Json* s) { return Find(*s, "$ref", Shape::kAny) != nullptr; });
    if ((overlap_ & kObject) != 0) OfObjects(excluded);
    for (const Json* schema : excluded) {
      OfLists(*schema);
      OfCounts(*schema);
      if ((overlap_ & kString) != 0) OfStrings(*schema);
      if ((overlap_ & kNumber) != 0) OfNumbers(*schema);
      if ((overlap_ & kArray) != 0) OfArrays(*schema);
      OfSubschemas(*schema);
    }
    return std::move(cases_);
  }

 private:
  const Json* Find(const Json& schema, std::string_view keyword, Shape shape) {
    return document_.Find(schema, keyword, shape);
  }

  // The result is good until the next call.
  Case& Add(const Json& derived) {
    document_.budget().Spend(own_.schemas.size() + own_.decided.size() + own_.excluded.size());
    return cases_.emplace_back(own_.With(derived));
  }
  Case& Add(unsigned types, Json keywords = Json::object()) {
    return Add(OfTypes(document_, types & overlap_, std::move(keywords)));
  }

  void OfLists(const Json& schema) {
    for (const Values& list : ListsOf(document_, schema)) {
      Json scalars = Json::array();
      for (const Json* value : list) {
        if (value->is_primitive()) scalars.push_back(*value);
      }
      Case& unlisted = Add(kAnyType, {{kNotEnum, scalars}});
      for (const Json* value : list) {
        if (value->is_structured()) unlisted.excluded.push_back(&ShapeOf(document_, *value));
      }
    }
  }

  void OfCounts(const Json& schema) {
    constexpr std::tuple<JsonType, const char*, const char*> kCounts[] = {
        {kString, "minLength", "maxLength"},
        {kArray, "minItems", "maxItems"},
        {kObject, "minProperties", "maxProperties"}};
    for (const auto& [type, least, most] : kCounts) {
      if ((overlap_ & type) == 0) continue;
      const Count count = document_.Bounds({&schema}, least, most);
      const Count ours = document_.Bounds(own_.schemas, least, most);
      if (ours.least < count.least) Add(type, {{most, count.least - 1}});
      if (ours.most > count.most) Add(type, {{least, count.most + 1}});
    }
  }

  void OfStrings(const Json& schema) {
    const Json* pattern = Find(schema, "pattern", Shape::kString);
    if (pattern != nullptr && document_.PatternLanguage(schema, *pattern) != nullptr) {
      Add(kString, {{kNotPattern, *pattern}});
    }
    const Json* name = Find(schema, "format", Shape::kString);
    const StringFormat* format = name != nullptr ? FindFormat(name->get<std::string>()) : nullptr;
    if (format != nullptr) Add(kString, {{kNotPattern, format->possible}});
  }

  void OfNumbers(const Json& schema) {
    for (const auto& [value, lower, exclusive] : BoundsOf(document_, schema)) {
      const char* inclusive_name = lower ? "maximum" : "minimum";
      const char* exclusive_name = lower ? "exclusiveMaximum" : "exclusiveMinimum";
      Add(kNumber, {{exclusive ? inclusive_name : exclusive_name, *value}});
    }
    if (const Json* step = StepOf(document_, schema)) Add(kNumber, {{kNotMultipleOf, *step}});
  }

  void OfArrays(const Json& schema) {
    const ItemRules rules(document_, schema);
    Json items = Json::array();
    for (size_t i = 0; rules.At(i) != nullptr && i <= rules.listed(); ++i) {
      items.push_back(document_.Opposite(*rules.At(i)));
      Add(kArray, {{"prefixItems", items}, {"minItems", i + 1}});
      items.back() = true;
    }
  }

  // Branches that repeat a property's schema are common, and would multiply the cases for nothing.
  bool IsImplied(const Json& rule, const Schemas& ours) {
    return rule == true || (rule.is_object() && rule.empty()) ||
           std::ranges::any_of(
               ours, [&](const Json* schema) { return document_.AreAlike(*schema, rule); });
  }

  void OfObjects(const Schemas& excluded) {
    const ObjectShape ours(document_, own_.schemas);
    const ObjectShape theirs(document_, excluded);
    // A key that is never written settles it for every object.
    for (const std::string& name : theirs.required) {
      if (ours.MayWrite(name)) continue;
      Add(Lacking(document_, name, kObject));
      overlap_ &= ~kObject;
      return;
    }
    for (const std::string& name : theirs.required) {
      if (!ours.required.contains(name)) Add(Lacking(document_, name, kObject));
    }
    std::set<std::string> names(ours.names.begin(), ours.names.end());
    names.insert(theirs.names.begin(), theirs.names.end());
    for (const std::string& name : names) {
      if (!ours.MayWrite(name)) continue;
      for (const Json* rule : theirs.DeclaredSchemas(name)) {
        if (IsImplied(*rule, ours.DeclaredSchemas(name))) continue;
        Json keywords = {{"required", Json::array({name})}};
        if (*rule != false) keywords["properties"][name] = document_.Opposite(*rule);
        Add(kObject, std::move(keywords));
      }
    }
    for (const Json* schema : excluded) {
      for (const auto& [key, needs] : DependenciesOf(document_, *schema)) {
        Add(kObject, {{"required", Json::array({*key})}})
            .excluded.push_back(needs->is_array() ? &document_.Derive({{"required", *needs}})
                                                  : needs);
      }
    }
  }

  void OfSubschemas(const Json& schema) {
    if (overlap_ == 0) return;
    if (const Json* opposite = document_.OppositeOf(schema)) {
      Add(kAnyType).schemas.push_back(opposite);
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      const Json* branches = Find(schema, keyword, Shape::kList);
      if (branches == nullptr) continue;
      document_.budget().Spend(branches->size());
      Case& none = Add(kAnyType);
      for (const Json& branch : *branches) none.excluded.push_back(&branch);
    }
    const Json* condition = Find(schema, "if", Shape::kSchema);
    if (condition == nullptr) return;
    if (const Json* then = Find(schema, "then", Shape::kSchema)) {
      Case& met = Add(kAnyType);
      met.schemas.push_back(condition);
      met.excluded.push_back(then);
    }
    if (const Json* otherwise = Find(schema, "else", Shape::kSchema)) {
      Case& unmet = Add(kAnyType);
      unmet.excluded.insert(unmet.excluded.end(), {condition, otherwise});
    }
  }

  SchemaDocument& document_;
  const Case& own_;
  unsigned overlap_;
  std::vector<Case> cases_;
};

}  // namespace

std::vector<Case> SplitByExclusion(SchemaDocument& document, Case own) {
  // What is added later may mean other types, so those that the decision rests on are fixed.
  const unsigned written = TypesToWrite(document, own.schemas);
  const Json& fixed = OfTypes(document, written);
  while (!own.excluded.empty()) {
    Schemas excluded = {own.excluded.back()};
    own.excluded.pop_back();
    if (!document.Flatten(excluded)) continue;
    Schemas both = own.schemas;
    both.insert(both.end(), excluded.begin(), excluded.end());
    const unsigned overlap = written & PossibleTypes(document, both);
    if (overlap == 0) continue;
    std::vector<Case> cases = Breaches(document, own, overlap).Of(std::move(excluded));
    if (overlap != written) cases.push_back(own.With(OfTypes(document, written & ~overlap)));
    return cases;
  }
  return {own.With(fixed)};
}

}  // namespace ropewalk::grammar
