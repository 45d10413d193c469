#include "runtime/text/grammar/schema_containers.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

Count Remaining(Count count, uint32_t done) {
  return {count.least - std::min(count.least, done),
          count.most == kUnbounded ? kUnbounded : count.most - done};
}

std::optional<Dfa> AllowedKeys(SchemaDocument& document, const Schemas& schemas) {
  Schemas names;
  for (const Json* schema : schemas) {
    if (const Json* rule = document.Find(*schema, "propertyNames", Shape::kSchema)) {
      names.push_back(rule);
    }
  }
  if (names.empty()) return std::nullopt;
  Dfa keys = OneOf({}, document.budget());
  for (const Schemas& own : DecidedCases(document, std::move(names))) {
    keys = Unite(keys, KeyLanguage(document, own), document.budget());
  }
  return keys;
}

// The values that an item can have, if they are few enough to be members of an Unordered.
std::optional<Values> FewValues(SchemaDocument& document, Schemas item) {
  Values all;
  for (const Schemas& own : DecidedCases(document, std::move(item))) {
    std::optional<Values> values = ListedValues(document, own);
    const unsigned types = TypesToWrite(document, own);
    if (!values && (types & ~(kNull | kBoolean)) != 0) return std::nullopt;
    if (!values) values = WordsToWrite(document, own, types);
    all.insert(all.end(), values->begin(), values->end());
  }
  all = WithoutExcluded(document, {}, std::move(all));
  return all.size() <= kMaxJsonKeys ? std::optional(all) : std::nullopt;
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
    return b.Sequence({notation.KeyIn(keys), value(shape.UndeclaredSchemas(pattern), nullptr)});
  };
  std::vector<Expr> options;
  options.reserve(patterns.size() + 1);
  for (const Dfa* pattern : patterns) options.push_back(property(pattern));
  if (shape.open) options.push_back(property(nullptr));
  return b.Choice(options);
}

// From the last property to the first: `next[n]` is what may follow a comma once n have been
// written, and `may_end` is whether no required one is left.
Expr InSchemaOrder(GrammarBuilder& b, const ObjectShape& shape, const std::vector<Expr>& properties,
                   Expr extra, Expr separator) {
  const Count count = shape.count;
  const uint32_t most_counted =
      std::min<uint32_t>(properties.size(), count.most == kUnbounded ? count.least : count.most);
  std::vector<Expr> next(most_counted + 1, kNever);
  for (uint32_t n = 0; n < next.size() && n < count.most; ++n) {
    if (n + 1 < count.least) continue;
    const Expr more = b.Repeat(b.Sequence({separator, extra}), Remaining(count, n + 1));
    next[n] = b.Sequence({extra, more});
  }
  bool may_end = true;
  for (size_t i = properties.size(); i-- > 0;) {
    const bool required = shape.required.contains(shape.names[i]);
    for (uint32_t n = 0; n < next.size(); ++n) {
      const Expr after = b.Choice({may_end && n + 1 >= count.least ? kEmpty : kNever,
                                   b.Sequence({separator, next[std::min(n + 1, most_counted)]})});
      const Expr written = n < count.most ? b.Sequence({properties[i], after}) : kNever;
      next[n] = required ? written : b.Choice({written, next[n]});
    }
    may_end = may_end && !required;
  }
  return next[0];
}

Expr InAnyOrder(GrammarBuilder& b, const ObjectShape& shape, const std::vector<Expr>& properties,
                Expr extra, Expr separator) {
  Unordered items{{}, static_cast<uint32_t>(shape.required.size()), extra, separator, shape.count};
  for (const bool required : {true, false}) {
    for (size_t i = 0; i < properties.size(); ++i) {
      if (shape.required.contains(shape.names[i]) == required)
        items.members.push_back(properties[i]);
    }
  }
  return b.InAnyOrder(std::move(items));
}

}  // namespace

ItemRules::ItemRules(SchemaDocument& document, const Json& schema) {
  const Json* items = document.Find(schema, "items", Shape::kAny);
  const bool old_tuple = items != nullptr && items->is_array();  // as in draft 7
  first = old_tuple ? items : document.Find(schema, "prefixItems", Shape::kList);
  rest = document.Find(schema, old_tuple ? "additionalItems" : "items", Shape::kSchema);
}

uint32_t ItemRules::listed() const { return first != nullptr ? first->size() : 0; }

const Json* ItemRules::At(size_t index) const { return index < listed() ? &(*first)[index] : rest; }

ObjectShape::ObjectShape(SchemaDocument& document, const Schemas& schemas)
    : count(document.Bounds(schemas, "minProperties", "maxProperties")),
      budget_(document.budget()) {
  bool declares = false;
  for (const Json* schema : schemas) {
    Rules& own = rules_.emplace_back();
    own.others = document.Find(*schema, "additionalProperties", Shape::kSchema);
    open = open || own.others != nullptr;
    if (const Json* properties = document.Find(*schema, "properties", Shape::kMap)) {
      declares = declares || !document.IsDerived(*schema);
      for (const auto& [name, value] : properties->get_ref<const Json::object_t&>()) {
        own.declared[name] = &value;
        AddName(name);
      }
    }
    if (const Json* patterns = document.Find(*schema, "patternProperties", Shape::kMap)) {
      declares = true;
      for (const auto& [pattern, value] : patterns->get_ref<const Json::object_t&>()) {
        if (const Dfa* keys = document.PatternLanguage(*schema, pattern)) {
          own.patterns.emplace_back(keys, &value);
        } else {  // any other key may be one of its
          own.others = nullptr;
          open = true;
        }
      }
    }
  }
  for (const Json* schema : schemas) {
    const Json* list = document.Find(*schema, "required", Shape::kStrings);
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      required.insert((*list)[i].get<std::string>());
      AddName((*list)[i].get<std::string>());
    }
  }
  open = open || !declares || count.least > names.size();
  for (const Rules& own : rules_) open = open && (own.others == nullptr || *own.others != false);
}

void ObjectShape::AddName(const std::string& name) {
  budget_.Spend(16 + name.size() / 4);
  if (known_.insert(name).second) names.push_back(name);
}

Schemas ObjectShape::ValueSchemas(const std::string* name,
                                  const std::function<bool(const Dfa&)>& matches) const {
  Schemas schemas;
  for (const Rules& own : rules_) {
    budget_.Spend(2 + own.patterns.size() * (4 + (name != nullptr ? name->size() : 0)));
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

Schemas ObjectShape::DeclaredSchemas(const std::string& name) const {
  return ValueSchemas(&name, [&](const Dfa& keys) { return keys.Matches(name); });
}

Schemas ObjectShape::UndeclaredSchemas(const Dfa* pattern) const {
  return ValueSchemas(nullptr, [pattern](const Dfa& keys) { return &keys == pattern; });
}

std::vector<const Dfa*> ObjectShape::Patterns() const {
  std::vector<const Dfa*> all;
  for (const Rules& own : rules_) {
    for (const auto& pattern : own.patterns) all.push_back(pattern.first);
  }
  return all;
}

bool ObjectShape::MayWrite(const std::string& name) const {
  const auto has_it = [&](const Dfa* keys) { return keys->Matches(name); };
  if (!open && !known_.contains(name) && std::ranges::none_of(Patterns(), has_it)) return false;
  return std::ranges::none_of(DeclaredSchemas(name), [](const Json* s) { return *s == false; });
}

std::vector<Dependency> DependenciesOf(SchemaDocument& document, const Json& schema) {
  std::vector<Dependency> all;
  for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    const Json* map = document.Find(schema, keyword, Shape::kMap);
    if (map == nullptr) continue;
    for (const auto& [key, needs] : map->get_ref<const Json::object_t&>()) {
      document.budget().Spend(2 + needs.size());
      const auto is_string = [](const Json& name) { return name.is_string(); };
      if (needs.is_object() || needs.is_boolean() ||
          (needs.is_array() && std::all_of(needs.begin(), needs.end(), is_string))) {
        all.push_back({&key, &needs});
      } else {
        document.Reject(schema, fmt::format("\"{}\" must hold schemas or lists of names", keyword));
      }
    }
  }
  return all;
}

Expr ArrayExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
               const ValueMaker& value) {
  Count count = document.Bounds(schemas, "minItems", "maxItems");
  std::vector<ItemRules> rules;
  uint32_t listed = 0;
  uint32_t tuple = 0;
  bool open = false;
  const Json* unique_in = nullptr;
  for (const Json* schema : schemas) {
    const Json* unique = document.Find(*schema, "uniqueItems", Shape::kBoolean);
    if (unique != nullptr && unique->get<bool>()) unique_in = schema;
    const ItemRules& own = rules.emplace_back(document, *schema);
    listed = std::max(listed, own.listed());
    if (!document.IsDerived(*schema)) tuple = std::max(tuple, own.listed());
    open = open || own.rest != nullptr;
  }
  // A tuple gets no items that its schema does not ask for.
  if (tuple > 0 && !open) count.most = std::min(count.most, std::max(count.least, listed));
  if (count.least > count.most) return kNever;

  const auto item_schemas = [&](size_t index) {
    document.budget().Spend(rules.size());
    Schemas own;
    for (const ItemRules& rule : rules) {
      if (const Json* schema = rule.At(index)) own.push_back(schema);
    }
    return own;
  };
  const auto item = [&](size_t index) { return value(item_schemas(index), nullptr); };

  GrammarBuilder& b = speller.builder();
  if (count.most == 0) return b.Text("[]");
  if (unique_in != nullptr && count.most > 1) {
    if (const auto values = listed == 0 ? FewValues(document, item_schemas(0)) : std::nullopt) {
      Unordered items{.separator = speller.comma(), .count = count};
      for (const Json* one : *values) {
        items.members.push_back(value({&document.Derive({{"const", *one}})}, nullptr));
      }
      return speller.Bracketed("[]", b.InAnyOrder(std::move(items)), count.least == 0);
    }
    document.Reject(*unique_in, "\"uniqueItems\" is supported only for items from an enum");
  }
  const uint32_t head = std::clamp<uint32_t>(listed, 1, count.most);
  Expr tail = b.Repeat(b.Sequence({speller.comma(), item(head)}), Remaining(count, head));
  for (uint32_t index = head - 1; index > 0; --index) {
    tail = b.Sequence({speller.comma(), item(index), tail});
    if (index >= count.least) tail = b.Optional(tail);
  }
  return speller.Bracketed("[]", b.Sequence({item(0), tail}), count.least == 0);
}

Expr ObjectExpr(SchemaDocument& document, Notation& notation, const Schemas& schemas,
                bool any_order, const ValueMaker& value) {
  GrammarBuilder& b = notation.builder();
  ObjectShape shape(document, schemas);
  const std::optional<Dfa> allowed = AllowedKeys(document, schemas);
  // Nothing keeps undeclared keys from repeating, so they count as one towards the least.
  if (shape.count.least > shape.names.size() + 1) {
    document.Reject(*schemas[0], "\"minProperties\" is supported up to one more than are declared");
    shape.count.least = shape.names.size() + 1;
  }
  std::vector<Expr> properties;
  for (const std::string& name : shape.names) {
    const Expr key = !allowed || allowed->Matches(name) ? notation.Key(name) : kNever;
    properties.push_back(b.Sequence({key, value(shape.DeclaredSchemas(name), &name)}));
  }
  const Expr extra = UndeclaredProperty(notation, shape, allowed, value);
  const Expr inside =
      (any_order ? InAnyOrder : InSchemaOrder)(b, shape, properties, extra, notation.Separator());
  return notation.Object(inside, shape.required.empty() && shape.count.least == 0);
}

}  // namespace ropewalk::grammar
