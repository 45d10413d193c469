#include "runtime/text/grammar/schema_cases.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/text/grammar/schema_containers.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

// Tags are seldom deeper than in a property's property.
constexpr int kLookDepth = 2;

unsigned PossibleTypes(SchemaDocument& document, const Schemas& schemas, int depth);

bool MayHaveProperty(SchemaDocument& document, const Schemas& schemas, const std::string& name,
                     int depth) {
  Schemas value;
  for (const Json* schema : schemas) {
    const Json* properties = document.Find(*schema, "properties", Shape::kMap);
    const Json* rule =
        properties != nullptr ? document.Find(*properties, name, Shape::kAny) : nullptr;
    if (rule == nullptr && document.Find(*schema, "patternProperties", Shape::kAny) == nullptr) {
      rule = document.Find(*schema, "additionalProperties", Shape::kSchema);
    }
    if (rule != nullptr) value.push_back(rule);
  }
  // One schema alone is seldom at odds with itself.
  if (value.size() < 2) return value.empty() || *value[0] != false;
  return document.Flatten(value) && PossibleTypes(document, value, depth - 1) != 0;
}

unsigned PossibleTypes(SchemaDocument& document, const Schemas& schemas, int depth) {
  unsigned types = AllowedTypes(document, schemas);
  if (const std::optional<Values> scalars = CommonScalars(document, schemas)) {
    types &= ListedContainers(document, schemas);
    for (const Json* value : *scalars) types |= TypeOf(*value);
  }
  if ((types & kObject) == 0 || depth == 0) return types;
  for (const Json* schema : schemas) {
    const Json* required = document.Find(*schema, "required", Shape::kStrings);
    for (size_t i = 0; required != nullptr && i < required->size(); ++i) {
      const auto& name = (*required)[i].get_ref<const std::string&>();
      if (!MayHaveProperty(document, schemas, name, depth)) return types & ~kObject;
    }
  }
  return types;
}

class Splitter {
 public:
  Splitter(SchemaDocument& document, Case own, const Conditions& conditions)
      : document_(document), own_(std::move(own)), conditions_(conditions) {}

  // What may declare types and properties comes first, since that settles most exclusions.
  std::optional<Split> Next() && {
    for (const auto step : {&Splitter::ByBranch, &Splitter::ByListedContainer,
                            &Splitter::ByCondition, &Splitter::ByDependency}) {
      for (const Json* schema : own_.schemas) {
        if (std::optional<Split> split = (this->*step)(*schema)) return split;
      }
    }
    for (const Json* schema : own_.schemas) {
      const Json* opposite = document_.OppositeOf(*schema);
      if (Decide(opposite, Decision::kNot) && Enforces(*schema, "not")) {
        own_.excluded.push_back(opposite);
      }
    }
    if (own_.excluded.empty()) return std::nullopt;
    return Split{SplitByExclusion(document_, std::move(own_))};
  }

 private:
  // False if it has been decided before.
  bool Decide(const Json* about, Decision::Kind kind = Decision::kBranch) {
    if (about == nullptr) return false;
    document_.budget().Spend(1 + own_.decided.size() / 8);
    if (std::ranges::count(own_.decided, Decision{about, kind}) > 0) return false;
    own_.decided.push_back({about, kind});
    return true;
  }

  bool Enforces(const Json& schema, std::string_view keyword) {
    if (conditions_.enforced) return true;
    document_.Reject(schema, fmt::format("\"{}\" makes the schema too complex", keyword));
    return false;
  }

  Case With(const Json& branch) {
    document_.budget().Spend(4 +
                             (own_.schemas.size() + own_.decided.size() + own_.excluded.size()));
    return own_.With(branch);
  }

  // A labelled enum is a oneOf of hundreds of constants, which is too many pairs to look at.
  bool AreDifferentConstants(const Json& branches) {
    Values values;
    for (const Json& branch : branches) {
      const std::vector<Values> lists = ListsOf(document_, branch);
      if (lists.empty()) return false;
      values.insert(values.end(), lists[0].begin(), lists[0].end());
    }
    return std::ranges::all_of(values, &Json::is_primitive) &&
           WithoutExcluded(document_, {}, values).size() == values.size();
  }

  std::optional<Split> ByBranch(const Json& schema) {
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const Json* branches = document_.Find(schema, keyword, Shape::kList);
      if (!Decide(branches)) continue;
      const bool exclusive = keyword == "oneOf" && conditions_.exclusive &&
                             !conditions_.inclusive.contains(&schema) &&
                             !AreDifferentConstants(*branches) && Enforces(schema, keyword);
      Split split{.one_of = exclusive ? &schema : nullptr};
      for (const Json& branch : *branches) {
        Case& one = split.cases.emplace_back(With(branch));
        if (!exclusive) continue;
        document_.budget().Spend(branches->size());
        for (const Json& other : *branches) {
          if (&other != &branch) one.excluded.push_back(&other);
        }
      }
      return split;
    }
    return std::nullopt;
  }

  std::optional<Split> ByListedContainer(const Json& schema) {
    for (Values& list : ListsOf(document_, schema)) {
      std::erase_if(list, [](const Json* value) { return value->is_primitive(); });
      if (list.empty() || !Decide(list[0])) continue;
      Split split{{With(OfTypes(document_, kAnyType & ~kContainers))}};
      for (const Json* value : list) split.cases.push_back(With(ShapeOf(document_, *value)));
      return split;
    }
    return std::nullopt;
  }

  std::optional<Split> ByCondition(const Json& schema) {
    const Json* condition = document_.Find(schema, "if", Shape::kSchema);
    if (condition == nullptr) return std::nullopt;
    const Json* then = document_.Find(schema, "then", Shape::kSchema);
    const Json* otherwise = document_.Find(schema, "else", Shape::kSchema);
    if (then == nullptr && otherwise == nullptr) return std::nullopt;
    if (!Decide(condition) || !Enforces(schema, "if")) return std::nullopt;
    Split split{{With(*condition), own_.Without(*condition)}};
    if (then != nullptr) split.cases[0].schemas.push_back(then);
    if (otherwise != nullptr) split.cases[1].schemas.push_back(otherwise);
    return split;
  }

  std::optional<Split> ByDependency(const Json& schema) {
    for (const auto& [key, needs] : DependenciesOf(document_, schema)) {
      if (!Decide(needs) || !Enforces(schema, "dependencies")) continue;
      Json required = needs->is_array() ? *needs : Json::array();
      required.push_back(*key);
      Case present = With(OfTypes(document_, kObject, {{"required", required}}));
      if (!needs->is_array()) present.schemas.push_back(needs);
      return Split{{With(Lacking(document_, *key, kAnyType)), std::move(present)}};
    }
    return std::nullopt;
  }

  SchemaDocument& document_;
  Case own_;
  const Conditions& conditions_;
};

}  // namespace

Case Case::With(const Json& branch) const {
  Case narrower = *this;
  narrower.schemas.push_back(&branch);
  return narrower;
}

Case Case::Without(const Json& branch) const {
  Case narrower = *this;
  narrower.excluded.push_back(&branch);
  return narrower;
}

std::optional<Split> SplitCase(SchemaDocument& document, Case own, const Conditions& conditions) {
  return Splitter(document, std::move(own), conditions).Next();
}

unsigned PossibleTypes(SchemaDocument& document, const Schemas& schemas) {
  return PossibleTypes(document, schemas, kLookDepth);
}

bool IsPossible(SchemaDocument& document, Case& own) {
  return document.Flatten(own.schemas) && PossibleTypes(document, own.schemas) != 0;
}

std::vector<Schemas> DecidedCases(SchemaDocument& document, Schemas schemas,
                                  const Conditions& conditions) {
  std::vector<Schemas> decided;
  std::vector<Case> pending = {Case{std::move(schemas)}};
  while (!pending.empty()) {
    Case own = std::move(pending.back());
    pending.pop_back();
    document.budget().Spend(16);
    if (!IsPossible(document, own)) continue;
    if (std::optional<Split> split = SplitCase(document, own, conditions)) {
      std::ranges::move(split->cases, std::back_inserter(pending));
    } else {
      decided.push_back(std::move(own.schemas));
    }
  }
  return decided;
}

const Json& OfTypes(SchemaDocument& document, unsigned types) {
  return OfTypes(document, types, Json::object());
}

const Json& OfTypes(SchemaDocument& document, unsigned types, Json keywords) {
  keywords[kTypeBits] = types;
  return document.Derive(std::move(keywords));
}

const Json& ShapeOf(SchemaDocument& document, const Json& container) {
  if (container.is_array()) {
    Json items = Json::array();
    for (const Json& item : container) items.push_back({{"const", item}});
    return OfTypes(
        document, kArray,
        {{"prefixItems", items}, {"minItems", items.size()}, {"maxItems", items.size()}});
  }
  Json::object_t properties;
  properties.reserve(container.size());
  Json names = Json::array();
  for (const auto& [name, value] : container.get_ref<const Json::object_t&>()) {
    properties.emplace_back(name, Json{{"const", value}});
    names.push_back(name);
  }
  return OfTypes(document, kObject,
                 {{"properties", std::move(properties)},
                  {"required", names},
                  {"additionalProperties", false}});
}

const Json& Lacking(SchemaDocument& document, const std::string& key, unsigned types) {
  return OfTypes(document, types, {{"properties", {{key, false}}}});
}

}  // namespace ropewalk::grammar
