#include "runtime/text/grammar/schema_containers.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

Count Remaining(Count count, uint32_t done) {
  return {count.least - std::min(count.least, done),
          count.most == kUnbounded ? kUnbounded : count.most - done};
}

// What one schema says about an object's properties.
struct PropertyRules {
  std::map<std::string_view, const Json*> declared;
  std::vector<std::pair<const Dfa*, const Json*>> patterns;
  const Json* others = nullptr;
};

struct ObjectShape {
  ObjectShape(SchemaDocument& document, const Schemas& schemas)
      : count(document.Bounds(schemas, "minProperties", "maxProperties")) {
    bool declares = false;
    for (const Json* schema : schemas) {
      PropertyRules& own = rules.emplace_back();
      if (const Json* properties = document.Find(*schema, "properties", Shape::kMap)) {
        declares = true;
        for (const auto& [name, value] : properties->get_ref<const Json::object_t&>()) {
          own.declared[name] = &value;
          AddName(name, document.budget());
        }
      }
      if (const Json* patterns = document.Find(*schema, "patternProperties", Shape::kMap)) {
        for (const auto& [pattern, value] : patterns->get_ref<const Json::object_t&>()) {
          const Dfa* keys = document.PatternLanguage(*schema, pattern);
          if (keys != nullptr) own.patterns.emplace_back(keys, &value);
        }
        declares = true;
      }
      own.others = document.Find(*schema, "additionalProperties", Shape::kSchema);
      open = open || own.others != nullptr;
    }
    for (const Json* schema : schemas) {
      const Json* list = document.Find(*schema, "required", Shape::kStrings);
      for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
        required.insert((*list)[i].get<std::string>());
        AddName((*list)[i].get<std::string>(), document.budget());
      }
    }
    open = open || !declares || count.least > names.size();
    for (const PropertyRules& own : rules)
      open = open && (own.others == nullptr || *own.others != false);
  }

  void AddName(const std::string& name, Budget& budget) {
    budget.Spend(16 + name.size() / 4);
    if (known.insert(name).second) names.push_back(name);
  }

  // For the value of a key that has this `name`, if any, and is in the patterns that `matches`
  // says.
  template <typename Matches>
  Schemas ValueSchemas(const std::string* name, Budget& budget, const Matches& matches) const {
    Schemas schemas;
    for (const PropertyRules& own : rules) {
      budget.Spend((1 + own.patterns.size()) * (4 + (name != nullptr ? name->size() : 0)));
      const size_t before = schemas.size();
      const auto declared = name != nullptr ? own.declared.find(*name) : own.declared.end();
      if (declared != own.declared.end()) schemas.push_back(declared->second);
      for (const auto& [keys, value] : own.patterns) {
        if (matches(*keys)) schemas.push_back(value);
      }
      if (schemas.size() == before && own.others != nullptr) schemas.push_back(own.others);
    }
    return schemas;
  }

  Schemas DeclaredSchemas(const std::string& name, Budget& budget) const {
    return ValueSchemas(&name, budget, [&](const Dfa& keys) { return keys.Matches(name); });
  }
  // For a key that is in this pattern alone, or with null in none.
  Schemas UndeclaredSchemas(const Dfa* pattern, Budget& budget) const {
    return ValueSchemas(nullptr, budget, [pattern](const Dfa& keys) { return &keys == pattern; });
  }

  std::vector<const Dfa*> Patterns() const {
    std::vector<const Dfa*> all;
    for (const PropertyRules& own : rules) {
      for (const auto& pattern : own.patterns) all.push_back(pattern.first);
    }
    return all;
  }

  Count count;
  std::vector<PropertyRules> rules;
  std::vector<std::string> names;
  std::set<std::string> known;
  std::set<std::string> required;
  bool open = false;  // whether keys that are neither declared nor in a pattern are written
};

std::optional<Dfa> AllowedKeys(SchemaDocument& document, const Schemas& schemas) {
  Schemas names;
  for (const Json* schema : schemas) {
    if (const Json* rule = document.Find(*schema, "propertyNames", Shape::kSchema)) {
      names.push_back(rule);
    }
  }
  if (!document.Flatten(names)) return OneOf({}, document.budget());
  return names.empty() ? std::nullopt : std::optional(KeyLanguage(document, names));
}

// One property that is not declared. A key that is in two patterns is never written.
Expr UndeclaredProperty(Notation& notation, const ObjectShape& shape,
                        const std::optional<Dfa>& allowed, const ValueMaker& value) {
  GrammarBuilder& b = notation.builder();
  Budget& budget = b.budget();
  const std::vector<const Dfa*> patterns = shape.Patterns();
  const auto property = [&](const Dfa* pattern) {
    Dfa keys = Subtract(allowed.value_or(AnyText()), OneOf(shape.names, budget), budget);
    for (const Dfa* other : patterns) {
      keys = other == pattern ? Intersect(keys, *other, budget) : Subtract(keys, *other, budget);
    }
    return b.Sequence(
        {notation.KeyIn(keys), value(shape.UndeclaredSchemas(pattern, budget), nullptr)});
  };
  std::vector<Expr> options;
  options.reserve(patterns.size() + 1);
  for (const Dfa* pattern : patterns) options.push_back(property(pattern));
  if (shape.open) options.push_back(property(nullptr));
  return b.Choice(options);
}

}  // namespace

Expr ArrayExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
               const ValueMaker& value) {
  Count count = document.Bounds(schemas, "minItems", "maxItems");
  std::vector<std::pair<const Json*, const Json*>> rules;  // the first items', and the others'
  uint32_t listed = 0;
  bool open = false;
  for (const Json* schema : schemas) {
    const Json* unique = document.Find(*schema, "uniqueItems", Shape::kBoolean);
    if (unique != nullptr && unique->get<bool>() && count.most > 1) {
      document.Reject(*schema, "the keyword \"uniqueItems\" is not supported");
    }
    const Json* items = document.Find(*schema, "items", Shape::kAny);
    const bool old_tuple = items != nullptr && items->is_array();  // as in draft 7
    const Json* first = old_tuple ? items : document.Find(*schema, "prefixItems", Shape::kList);
    const Json* rest =
        document.Find(*schema, old_tuple ? "additionalItems" : "items", Shape::kSchema);
    rules.emplace_back(first, rest);
    if (first != nullptr) listed = std::max<uint32_t>(listed, first->size());
    open = open || rest != nullptr;
  }
  // A tuple gets no items that its schema does not ask for.
  if (listed > 0 && !open) count.most = std::min(count.most, std::max(count.least, listed));
  if (count.least > count.most) return kNever;

  const auto item = [&](size_t index) {
    document.budget().Spend(rules.size());
    Schemas own;
    for (const auto& [first, rest] : rules) {
      const Json* rule = first != nullptr && index < first->size() ? &(*first)[index] : rest;
      if (rule != nullptr) own.push_back(rule);
    }
    return value(std::move(own), nullptr);
  };
  GrammarBuilder& b = speller.builder();
  if (count.most == 0) return b.Text("[]");
  const uint32_t head = std::clamp<uint32_t>(listed, 1, count.most);
  Expr tail = b.Repeat(b.Sequence({speller.comma(), item(head)}), Remaining(count, head));
  for (uint32_t index = head - 1; index > 0; --index) {
    tail = b.Sequence({speller.comma(), item(index), tail});
    if (index >= count.least) tail = b.Optional(tail);
  }
  return speller.Bracketed("[]", b.Sequence({item(0), tail}), count.least == 0);
}

Expr ObjectExpr(SchemaDocument& document, Notation& notation, const Schemas& schemas,
                const ValueMaker& value) {
  GrammarBuilder& b = notation.builder();
  ObjectShape shape(document, schemas);
  notation.Order(shape.names);
  const Expr separator = notation.Separator();
  const Count count = shape.count;
  const std::optional<Dfa> allowed = AllowedKeys(document, schemas);
  const auto declared = static_cast<uint32_t>(shape.names.size());
  // Nothing keeps undeclared keys from repeating, so they count as one towards the least.
  if (count.least > declared + 1) {
    document.Reject(*schemas[0], "\"minProperties\" is supported up to one more than are declared");
  }

  // From the last property to the first: `next[n]` is what may follow a comma once n have been
  // written, and `may_end` is whether no required one is left.
  const uint32_t most_counted =
      std::min(declared, count.most == kUnbounded ? count.least : count.most);
  const Expr extra = UndeclaredProperty(notation, shape, allowed, value);
  std::vector<Expr> next(most_counted + 1, kNever);
  for (uint32_t n = 0; n < next.size() && n < count.most; ++n) {
    if (n + 1 < count.least) continue;
    const Expr more = b.Repeat(b.Sequence({separator, extra}), Remaining(count, n + 1));
    next[n] = b.Sequence({extra, more});
  }
  bool may_end = true;
  for (auto name = shape.names.rbegin(); name != shape.names.rend(); ++name) {
    const Expr key = !allowed || allowed->Matches(*name) ? notation.Key(*name) : kNever;
    const Expr property =
        b.Sequence({key, value(shape.DeclaredSchemas(*name, b.budget()), &*name)});
    const bool required = shape.required.contains(*name);
    for (uint32_t n = 0; n < next.size(); ++n) {
      const Expr after = b.Choice({may_end && n + 1 >= count.least ? kEmpty : kNever,
                                   b.Sequence({separator, next[std::min(n + 1, most_counted)]})});
      const Expr written = n < count.most ? b.Sequence({property, after}) : kNever;
      next[n] = required ? written : b.Choice({written, next[n]});
    }
    may_end = may_end && !required;
  }
  return notation.Object(next[0], may_end && count.least == 0);
}

void ForEachProperty(SchemaDocument& document, const Schemas& schemas,
                     const std::function<void(Schemas, const std::string* key)>& visit) {
  const ObjectShape shape(document, schemas);
  Budget& budget = document.budget();
  for (const std::string& name : shape.names) visit(shape.DeclaredSchemas(name, budget), &name);
  for (const Dfa* keys : shape.Patterns()) visit(shape.UndeclaredSchemas(keys, budget), nullptr);
  if (shape.open) visit(shape.UndeclaredSchemas(nullptr, budget), nullptr);
}

bool LacksRequiredProperty(SchemaDocument& document, const Schemas& own, const Schemas& other) {
  const ObjectShape shape(document, own);
  if (shape.open || !shape.Patterns().empty()) return false;
  return std::ranges::any_of(ObjectShape(document, other).required,
                             [&](const std::string& name) { return !shape.known.contains(name); });
}

}  // namespace ropewalk::grammar
