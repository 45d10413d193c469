// Equal cases share an expression, which is what ends a recursion.
#include "runtime/text/grammar/json_schema.h"

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/text/grammar/numbers.h"
#include "runtime/text/grammar/pattern.h"
#include "runtime/text/grammar/schema_cases.h"
#include "runtime/text/grammar/schema_containers.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

// The digits are bounded so that a number ends, and is finite as a double.
constexpr std::string_view kIntegerPattern = R"(0|-?[1-9]\d{0,18})";
constexpr std::string_view kNumberPattern = R"(-?(0|[1-9]\d{0,18})(\.\d{1,17})?([eE][+-]?\d\d?)?)";

class Compiler {
 public:
  Compiler(Speller& speller, const Json& root, bool strict)
      : speller_(speller),
        builder_(speller.builder()),
        document_(root, strict, builder_.budget()),
        strict_(strict) {}

  Expr Compile(Schemas schemas, Notation& notation) {
    const Expr root = Value({std::move(schemas)}, notation);
    while (!pending_.empty()) {
      const auto& [written, expr] = *pending_.back();
      pending_.pop_back();
      builder_.Define(expr, Options(written.first, *written.second));
    }
    builder_.FindViable();
    for (const auto& [schema, both] : overlaps_) {
      if (!builder_.viable(both)) continue;
      document_.Reject(*schema,
                       "\"oneOf\" is supported only where no value fits two branches; use anyOf");
    }
    return root;
  }

 private:
  using Written = std::pair<Case, Notation*>;

  // The expression is defined later, so a long chain of references needs no deep stack.
  Expr Value(Case own, Notation& notation) {
    if (!document_.Flatten(own.schemas)) return kNever;
    builder_.budget().Spend(16 + own.decided.size());
    const auto [entry, added] = cases_.try_emplace(Written(std::move(own), &notation));
    if (added) {
      entry->second = builder_.Declare();
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  std::vector<Expr> Branches(Case own, const Alternatives& alternatives, Notation& notation) {
    const Json& branches = *alternatives.branches;
    own.decided.push_back(&branches);
    std::vector<Expr> options;
    for (size_t i = 0; i < branches.size(); ++i) {
      const Case one = own.With(branches[i]);
      options.push_back(Value(one, notation));
      for (size_t j = 0; j < i && alternatives.exclusive && strict_; ++j) {
        if (AreDifferentConstants(branches[i], branches[j])) continue;
        const Case other = own.With(branches[j]);
        if (NeverFits(one, other) && NeverFits(other, one)) continue;
        overlaps_.emplace_back(alternatives.schema, Value(one.With(branches[j]), notation));
      }
    }
    return options;
  }

  // A labelled enum is a oneOf of hundreds of these, which is too many pairs to compile.
  bool AreDifferentConstants(const Json& one, const Json& other) {
    const Json* a = document_.Find(one, "const", Shape::kAny);
    const Json* b = document_.Find(other, "const", Shape::kAny);
    return a != nullptr && b != nullptr && a->is_primitive() && *a != *b;
  }

  // Whether the objects written for `own` all lack something that `other` requires.
  bool NeverFits(Case own, Case other) {
    if (!document_.Flatten(own.schemas) || !document_.Flatten(other.schemas)) return true;
    return !Undecided(document_, own) && TypesToWrite(document_, own.schemas) == kObject &&
           !ListedValues(document_, own.schemas) &&
           LacksRequiredProperty(document_, own.schemas, other.schemas);
  }

  std::vector<Expr> Options(const Case& own, Notation& notation) {
    if (const std::optional<Alternatives> alternatives = Undecided(document_, own)) {
      return Branches(own, *alternatives, notation);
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
    for (const Json& word : {Json(), Json(true), Json(false)}) {
      if ((types & TypeOf(word)) == 0) continue;
      for (const std::string& text : notation.Spellings(word))
        options.push_back(builder_.Text(text));
    }
    if (has(kInteger)) options.push_back(Number(schemas, has(kFraction)));
    if (has(kString)) options.push_back(String(schemas, notation));
    if (has(kArray)) options.push_back(ArrayExpr(document_, speller_, schemas, value));
    if (has(kObject)) options.push_back(ObjectExpr(document_, notation, schemas, value));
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
  SchemaDocument document_;
  bool strict_;
  std::map<Written, Expr> cases_;
  std::vector<const std::pair<const Written, Expr>*> pending_;
  // For two branches of a schema's oneOf, the values that fit both.
  std::vector<std::pair<const Json*, Expr>> overlaps_;
  Expr any_number_ = kNever;
  Expr any_integer_ = kNever;
};

}  // namespace

Expr SchemaExpr(Notation& notation, const Json& schema, SchemaOptions options) {
  static const Json any_object = {{"type", "object"}};
  Schemas schemas = {&schema};
  if (options.object) schemas.push_back(&any_object);
  return Compiler(notation.speller(), schema, options.strict).Compile(std::move(schemas), notation);
}

}  // namespace ropewalk::grammar
