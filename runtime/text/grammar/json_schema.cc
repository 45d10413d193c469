// A value is compiled against all the schemas that apply to it at once. allOf and $ref add to that
// set, and anyOf splits it into one set for each branch. Equal sets share an expression, which is
// what ends a recursion.
#include "runtime/text/grammar/json_schema.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/text/grammar/numbers.h"
#include "runtime/text/grammar/pattern.h"
#include "runtime/text/grammar/schema_containers.h"
#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {
namespace {

// The digits are bounded so that a number ends, and is finite as a double.
constexpr std::string_view kIntegerPattern = R"(0|-?[1-9]\d{0,18})";
constexpr std::string_view kNumberPattern = R"(-?(0|[1-9]\d{0,18})(\.\d{1,17})?([eE][+-]?\d\d?)?)";

struct Case {
  Schemas schemas;
  std::vector<const Json*> decided;  // the anyOf and oneOf lists that a branch has been taken from
  auto operator<=>(const Case&) const = default;
};

struct Alternatives {
  const Json* schema;
  const Json* branches;
  bool exclusive;
};

class Compiler {
 public:
  Compiler(Speller& speller, const Json& root, bool strict)
      : speller_(speller),
        builder_(speller.builder()),
        document_(root, strict, builder_.budget()),
        strict_(strict) {}

  Expr Compile(Schemas schemas) {
    const Expr root = Value({std::move(schemas)});
    while (!pending_.empty()) {
      const auto& [own, expr] = *pending_.back();
      pending_.pop_back();
      builder_.Define(expr, Options(own));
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
  // The expression is defined later, so a long chain of references needs no deep stack.
  Expr Value(Case own) {
    if (!document_.Flatten(own.schemas)) return kNever;
    builder_.budget().Spend(16 + own.decided.size());
    const auto [entry, added] = cases_.try_emplace(std::move(own));
    if (added) {
      entry->second = builder_.Declare();
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  std::optional<Alternatives> Undecided(const Case& own) {
    for (const Json* schema : own.schemas) {
      for (const std::string_view keyword : {"anyOf", "oneOf"}) {
        const Json* branches = document_.Find(*schema, keyword, Shape::kList);
        if (branches == nullptr) continue;
        builder_.budget().Spend(own.decided.size() / 8);
        if (std::ranges::count(own.decided, branches) > 0) continue;
        return Alternatives{schema, branches, keyword == "oneOf"};
      }
    }
    return std::nullopt;
  }

  static Case With(Case own, const Json& branch) {
    own.schemas.push_back(&branch);
    return own;
  }

  std::vector<Expr> Branches(Case own, const Alternatives& alternatives) {
    const Json& branches = *alternatives.branches;
    own.decided.push_back(&branches);
    std::vector<Expr> options;
    for (size_t i = 0; i < branches.size(); ++i) {
      const Case one = With(own, branches[i]);
      options.push_back(Value(one));
      for (size_t j = 0; j < i && alternatives.exclusive && strict_; ++j) {
        if (AreDifferentConstants(branches[i], branches[j])) continue;
        const Case other = With(own, branches[j]);
        if (NeverFits(one, other) && NeverFits(other, one)) continue;
        overlaps_.emplace_back(alternatives.schema, Value(With(one, branches[j])));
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
    return !Undecided(own) && TypesToWrite(document_, own.schemas) == kObject &&
           !ListedValues(document_, own.schemas) &&
           LacksRequiredProperty(document_, own.schemas, other.schemas);
  }

  std::vector<Expr> Options(const Case& own) {
    if (const std::optional<Alternatives> alternatives = Undecided(own)) {
      return Branches(own, *alternatives);
    }
    const Schemas& schemas = own.schemas;
    if (const auto values = ListedValues(document_, schemas)) {
      std::vector<std::string> texts;
      for (const Json* value : *values) texts.push_back(value->dump());
      return {speller_.Text(OneOf(texts, builder_.budget()))};
    }
    const ValueMaker value = [this](Schemas inner) { return Value({std::move(inner)}); };
    const unsigned types = TypesToWrite(document_, schemas);
    const auto has = [types](JsonType type) { return (types & type) != 0; };
    std::vector<Expr> options;
    if (has(kNull)) options.push_back(builder_.Text("null"));
    if (has(kBoolean))
      options.insert(options.end(), {builder_.Text("true"), builder_.Text("false")});
    if (has(kInteger)) options.push_back(Number(schemas, has(kFraction)));
    if (has(kString)) options.push_back(String(schemas));
    if (has(kArray)) options.push_back(ArrayExpr(document_, speller_, schemas, value));
    if (has(kObject)) options.push_back(ObjectExpr(document_, speller_, schemas, value));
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

  Expr String(const Schemas& schemas) {
    if (const std::optional<Dfa> language = StringLanguage(document_, schemas)) {
      return speller_.JsonString(*language);
    }
    return speller_.JsonString(document_.Bounds(schemas, "minLength", "maxLength"));
  }

  Speller& speller_;
  GrammarBuilder& builder_;
  SchemaDocument document_;
  bool strict_;
  std::map<Case, Expr> cases_;
  std::vector<const std::pair<const Case, Expr>*> pending_;
  // For two branches of a schema's oneOf, the values that fit both.
  std::vector<std::pair<const Json*, Expr>> overlaps_;
  Expr any_number_ = kNever;
  Expr any_integer_ = kNever;
};

}  // namespace

Expr SchemaExpr(Speller& speller, const Json& schema, SchemaOptions options) {
  static const Json any_object = {{"type", "object"}};
  Schemas schemas = {&schema};
  if (options.object) schemas.push_back(&any_object);
  return Compiler(speller, schema, options.strict).Compile(std::move(schemas));
}

}  // namespace ropewalk::grammar
