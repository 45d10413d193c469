// Equal cases share an expression, which is what ends a recursion.
#include "runtime/text/grammar/json_schema.h"

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/text/grammar/pattern.h"
#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_containers.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

// The digits are bounded so that a number ends, and is finite as a double.
constexpr std::string_view kIntegerPattern = R"(0|-?[1-9]\d{0,18})";
constexpr std::string_view kNumberPattern = R"(-?(0|[1-9]\d{0,18})(\.\d{1,17})?([eE][+-]?\d\d?)?)";

// Of what is left, for a schema that need not be enforced.
constexpr size_t kSchemaPercent = 75;

class Compiler {
 public:
  Compiler(Speller& speller, SchemaDocument& document, const Conditions& conditions, bool any_order)
      : speller_(speller),
        builder_(speller.builder()),
        document_(document),
        conditions_(conditions),
        any_order_(any_order) {}

  Expr Compile(Schemas schemas, Notation& notation) {
    const Expr root = Value({std::move(schemas)}, notation);
    while (!pending_.empty()) {
      const auto& [written, expr] = *pending_.back();
      pending_.pop_back();
      builder_.Define(expr, Options(written.first, *written.second));
    }
    builder_.FindViable();
    return root;
  }

  // The schemas with a oneOf that leaves nothing to write for any branch, or for `every` one.
  Schemas StarvedOneOfs(bool every) const {
    Schemas starved;
    for (const OneOfUses& uses : one_ofs_) {
      const auto is_starved = [this](const auto& branch) {
        return std::ranges::none_of(branch.second, [this](Expr e) { return builder_.viable(e); });
      };
      if (every ? !uses.branches.empty() && std::ranges::all_of(uses.branches, is_starved)
                : std::ranges::any_of(uses.branches, is_starved)) {
        starved.push_back(uses.schema);
      }
    }
    return starved;
  }

 private:
  struct OneOfUses {
    const Json* schema;
    std::map<size_t, std::vector<Expr>> branches;  // each in all the cases that it is possible in
  };
  using Written = std::pair<Case, Notation*>;

  // The expression is defined later, so a long chain of references needs no deep stack.
  Expr Value(Case own, Notation& notation) {
    if (!document_.Flatten(own.schemas)) return kNever;
    builder_.budget().Spend(16 + own.decided.size() + own.excluded.size());
    const auto [entry, added] = cases_.try_emplace(Written(std::move(own), &notation));
    if (added) {
      entry->second = builder_.Declare();
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  std::vector<Expr> Branches(Split split, Notation& notation) {
    std::vector<Expr> options;
    for (size_t i = 0; i < split.cases.size(); ++i) {
      if (!IsPossible(document_, split.cases[i])) continue;
      options.push_back(Value(std::move(split.cases[i]), notation));
      if (split.one_of == nullptr) continue;
      const auto [place, added] = one_of_places_.try_emplace(split.one_of, one_ofs_.size());
      if (added) one_ofs_.push_back({split.one_of});
      one_ofs_[place->second].branches[i].push_back(options.back());
    }
    return options;
  }

  std::vector<Expr> Options(const Case& own, Notation& notation) {
    if (std::optional<Split> split = SplitCase(document_, own, conditions_)) {
      return Branches(*std::move(split), notation);
    }
    const Schemas& schemas = own.schemas;
    if (const auto values = ListedValues(document_, schemas)) {
      std::vector<std::string> texts;
      for (const Json* value : *values) {
        for (std::string& text : notation.Spellings(*value)) texts.push_back(std::move(text));
      }
      return {speller_.Text(OneOf(texts, builder_.budget()))};
    }
    const ValueMaker value = [&](Schemas inner, const std::string* key) {
      return Value({std::move(inner)}, notation.Inside(key));
    };
    const unsigned types = TypesToWrite(document_, schemas);
    const auto has = [types](JsonType type) { return (types & type) != 0; };
    std::vector<Expr> options;
    for (const Json* word : WordsToWrite(document_, schemas, types)) {
      for (const std::string& text : notation.Spellings(*word))
        options.push_back(builder_.Text(text));
    }
    if (has(kNumber)) options.push_back(Number(schemas, has(kFraction)));
    if (has(kString)) options.push_back(String(schemas, notation));
    if (has(kArray)) options.push_back(ArrayExpr(document_, speller_, schemas, value));
    if (has(kObject))
      options.push_back(ObjectExpr(document_, notation, schemas, any_order_, value));
    return options;
  }

  Expr Number(const Schemas& schemas, bool fractions) {
    Budget& budget = builder_.budget();
    if (const std::optional<Dfa> bounded = NumberLanguage(document_, schemas)) {
      return speller_.Text(Intersect(Decimals(fractions, budget), *bounded, budget));
    }
    Expr& any = fractions ? any_number_ : any_integer_;
    if (any == kNever) {
      any = speller_.Text(
          CompilePattern(fractions ? kNumberPattern : kIntegerPattern, Match::kWhole, budget));
    }
    return any;
  }

  Expr String(const Schemas& schemas, Notation& notation) {
    if (const std::optional<Dfa> language = StringLanguage(document_, schemas)) {
      return notation.StringIn(*language);
    }
    return notation.StringOfLength(document_.Bounds(schemas, "minLength", "maxLength"));
  }

  Speller& speller_;
  GrammarBuilder& builder_;
  SchemaDocument& document_;
  const Conditions& conditions_;
  const bool any_order_;
  std::map<Written, Expr> cases_;
  std::vector<const std::pair<const Written, Expr>*> pending_;
  std::vector<OneOfUses> one_ofs_;
  std::map<const Json*, size_t> one_of_places_;
  Expr any_number_ = kNever;
  Expr any_integer_ = kNever;
};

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

Expr SchemaExpr(Notation& notation, const Json& schema, const SchemaOptions& options) {
  static const Json any_object = {{"type", "object"}};
  Schemas schemas = {&schema};
  if (options.object) schemas.push_back(&any_object);
  GrammarBuilder& builder = notation.builder();
  SchemaDocument document(schema, options.strict, builder.budget());
  Expr root = kNever;
  const auto compile = [&](Conditions conditions) {
    while (true) {
      Compiler compiler(notation.speller(), document, conditions, options.any_order);
      root = compiler.Compile(schemas, notation);
      // An author who writes branches that overlap so far means anyOf.
      const Schemas starved = compiler.StarvedOneOfs(/*every=*/options.strict);
      if (starved.empty()) return;
      for (const Json* one_of : starved) {
        document.Reject(*one_of, "the branches of \"oneOf\" cannot be kept apart; use anyOf");
        conditions.inclusive.insert(one_of);
      }
    }
  };
  if (options.strict) {
    compile({});
    return root;
  }
  const bool compiled =
      builder.budget().Attempt(kSchemaPercent, [&] { compile({}); }) ||
      builder.budget().Attempt(kSchemaPercent, [&] { compile(Conditions::None()); });
  const auto warn = [&](std::string_view cause) {
    builder.Warn(fmt::format("not enforced in {}: {}", options.subject, cause));
  };
  if (compiled && builder.viable(root)) {
    std::ranges::for_each(document.warnings(), warn);
    return root;
  }
  warn(compiled ? "all of it, as no value satisfies it" : "all of it, as it is too complex");
  return kNever;
}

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
