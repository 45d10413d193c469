#include "runtime/text/grammar/schema_containers.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_scalars.h"
#include "runtime/text/grammar/schema_shapes.h"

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
