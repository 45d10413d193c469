#include "runtime/text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/operations.h"

namespace ropewalk::jinja {
namespace {

Value Concatenate(const Value& a, const Value& b) {
  return ToText(a).AsMarkup(false).Append(ToText(b));
}

// A higher level binds more tightly. All associate to the left, even **.
constexpr int kBinaryLevels = 4;
constexpr struct {
  int level;
  std::string_view word;
  Value (*apply)(const Value&, const Value&);
} kBinaryOperators[] = {{0, "+", Add},      {0, "-", Subtract}, {1, "~", Concatenate},
                        {2, "*", Multiply}, {2, "/", Divide},   {2, "//", FloorDivide},
                        {2, "%", Modulo},   {3, "**", Power}};

constexpr struct {
  std::string_view word;
  bool (*apply)(const Value&, const Value&);
} kComparisons[] = {{"==", Equal},  {"!=", NotEqual},       {"<", Less}, {"<=", LessOrEqual},
                    {">", Greater}, {">=", GreaterOrEqual}, {"in", In},  {"not", NotIn}};

void AddOperand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    FailOverLimit("an expression chains more than {} operations", kMaxExpressionHeight);
  }
  parent.operands.push_back(std::move(operand));
}

}  // namespace

ExpressionParser::ExpressionParser(TokenStream& tokens) : tokens_(tokens) {
  // In the order of kLoopSymbol and its kin.
  for (const char* name : {"loop", "caller", "varargs", "kwargs"}) Intern(name);
}

Symbol ExpressionParser::Intern(const std::string& name) {
  const auto [entry, added] = symbols_.emplace(name, names_.size());
  if (added) {
    names_.emplace_back(name);
    uses_.push_back(0);
  }
  ++uses_[entry->second];
  return entry->second;
}

Expression ExpressionParser::Node(Expression::Kind kind) const {
  return {.kind = kind, .line = tokens_.line()};
}

Expression ExpressionParser::Node(Expression::Kind kind, Expression first) const {
  Expression node = Node(kind);
  AddOperand(node, std::move(first));
  return node;
}

Expression ExpressionParser::Constant(Value value) const {
  return {.line = tokens_.line(), .value = std::move(value)};
}

void ExpressionParser::RequireKnownBuiltins(const Expression& expression) const {
  if (open_conditions > 0 || expression.kind == Expression::kConditional) return;
  AtLine(expression.line, [&] {
    if (expression.kind == Expression::kFilter) RequireFilter(expression.value.AsText().view());
    if (expression.kind == Expression::kTest) RequireTest(expression.value.AsText().view());
  });
  for (const Expression& operand : expression.operands) RequireKnownBuiltins(operand);
}

Expression ExpressionParser::Parse(bool conditional) {
  const DepthGuard guard = Nest();
  Expression result = ParseLogical(Expression::kOr);
  while (conditional && tokens_.Accept("if")) {
    result = Node(Expression::kConditional, std::move(result));
    AddOperand(result, ParseLogical(Expression::kOr));
    AddOperand(result, tokens_.Accept("else") ? Parse() : Constant(Undefined{}));
  }
  return result;
}

Expression ExpressionParser::ParseTuple(bool conditional) {
  Expression first = Parse(conditional);
  if (!tokens_.Is(",")) return first;
  Expression tuple = Node(Expression::kTuple, std::move(first));
  while (tokens_.Accept(",") && !tokens_.Is(")") && !tokens_.Is(Token::kPrintEnd) &&
         !tokens_.Is(Token::kTagEnd)) {
    AddOperand(tuple, Parse(conditional));
  }
  return tuple;
}

Expression ExpressionParser::ParseTarget() {
  const DepthGuard guard = Nest();
  Expression tuple = Node(Expression::kTuple);
  do {
    const bool bracketed = tokens_.Accept("(");
    Expression target = bracketed ? ParseTarget() : ParseVariable();
    if (bracketed) {
      tokens_.Expect(")");
    } else if (tokens_.Accept(".")) {
      target = Node(Expression::kAttribute, std::move(target));
      target.value = Text(tokens_.Expect(Token::kName, "an attribute"));
    }
    if (tuple.operands.empty() && !tokens_.Is(",")) return target;
    AddOperand(tuple, std::move(target));
  } while (tokens_.Accept(",") && !tokens_.Is(")"));
  return tuple;
}

Expression ExpressionParser::ParseVariable() {
  const std::string& name = tokens_.Expect(Token::kName, "a name");
  return {.kind = Expression::kVariable,
          .line = tokens_.line(),
          .value = Text(name),
          .symbol = Intern(name)};
}

Expression ExpressionParser::ParseBlockFilters(bool bare) {
  Expression result = Node(Expression::kBlockText);
  while (std::exchange(bare, false) || tokens_.Accept("|")) result = ParseFilter(std::move(result));
  return result;
}

Expression ExpressionParser::ParseLogical(Expression::Kind kind) {
  const bool is_or = kind == Expression::kOr;
  const auto operand = [&] { return is_or ? ParseLogical(Expression::kAnd) : ParseNot(); };
  Expression result = operand();
  while (tokens_.Accept(is_or ? "or" : "and")) {
    result = Node(kind, std::move(result));
    AddOperand(result, operand());
  }
  return result;
}

Expression ExpressionParser::ParseNot() {
  if (!tokens_.Accept("not")) return ParseComparison();
  const DepthGuard guard = Nest();
  return Node(Expression::kNot, ParseNot());
}

Expression ExpressionParser::ParseComparison() {
  Expression result = ParseBinary(0);
  for (bool first = true;; first = false) {
    const auto* found =
        std::ranges::find_if(kComparisons, [&](const auto& c) { return tokens_.Accept(c.word); });
    if (found == std::end(kComparisons)) return result;
    if (found->word == "not") tokens_.Expect("in");
    if (first) result = Node(Expression::kComparison, std::move(result));
    Expression link = Node(Expression::kLink, ParseBinary(0));
    link.comparison = found->apply;
    AddOperand(result, std::move(link));
  }
}

Expression ExpressionParser::ParseBinary(int level) {
  if (level == kBinaryLevels) return ParseUnary(/*with_filters=*/true);
  Expression result = ParseBinary(level + 1);
  while (true) {
    const auto* found = std::ranges::find_if(kBinaryOperators, [&](const auto& o) {
      return o.level == level && tokens_.Accept(o.word);
    });
    if (found == std::end(kBinaryOperators)) return result;
    result = Node(Expression::kBinary, std::move(result));
    result.binary = found->apply;
    AddOperand(result, ParseBinary(level + 1));
  }
}

Expression ExpressionParser::ParseUnary(bool with_filters) {
  Expression result;
  if (tokens_.Is("-") || tokens_.Is("+")) {
    const DepthGuard guard = Nest();
    const bool plus = tokens_.Next().text == "+";
    result = Node(Expression::kNegate, ParseUnary(/*with_filters=*/false));
    if (plus) result = Node(Expression::kNegate, std::move(result));
  } else {
    result = ParsePostfix(ParsePrimary());
  }
  while (with_filters) {
    if (tokens_.Accept("|")) {
      result = ParseFilter(std::move(result));
    } else if (tokens_.Accept("is")) {
      result = ParseTest(std::move(result));
    } else if (tokens_.Is("(")) {
      result = ParseCall(std::move(result));
    } else {
      break;
    }
  }
  return result;
}

Expression ExpressionParser::ParsePrimary() {
  if (tokens_.Accept("true") || tokens_.Accept("True")) return Constant(true);
  if (tokens_.Accept("false") || tokens_.Accept("False")) return Constant(false);
  if (tokens_.Accept("none") || tokens_.Accept("None")) return Constant({});
  if (tokens_.Is(Token::kName)) return ParseVariable();
  if (tokens_.Is(Token::kInteger) || tokens_.Is(Token::kFloat)) return ParseNumber();
  if (tokens_.Is(Token::kString)) {
    std::string text;
    while (tokens_.Is(Token::kString)) text += tokens_.Next().text;
    return Constant(Text(text));
  }
  if (tokens_.Accept("(")) {
    Expression inner = tokens_.Is(")") ? Node(Expression::kTuple) : ParseTuple();
    tokens_.Expect(")");
    return inner;
  }
  const bool is_dict = tokens_.Accept("{");
  if (!is_dict && !tokens_.Accept("[")) tokens_.FailExpected("an expression");
  Expression container = Node(is_dict ? Expression::kDict : Expression::kList);
  tokens_.ParseUntil(is_dict ? "}" : "]", [&] {
    AddOperand(container, Parse());
    if (!is_dict) return;
    tokens_.Expect(":");
    AddOperand(container, Parse());
  });
  return container;
}

Expression ExpressionParser::ParseNumber() {
  const Token& token = tokens_.Next();
  std::string digits = token.text;
  std::erase(digits, '_');
  const auto read = [&](auto number, size_t skip, auto... base) {
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data() + skip, end, number, base...);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      Fail("the number {} is malformed or out of range", Quoted(token.text));
    }
    return Constant(number);
  };
  if (token.kind == Token::kFloat) return read(0.0, 0);
  const int prefix = digits.size() > 1 ? digits[1] | 0x20 : 0;
  const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  return read(int64_t{0}, base == 10 ? 0 : 2, base);
}

Expression ExpressionParser::ParsePostfix(Expression subject) {
  while (true) {
    if (tokens_.Accept(".")) {
      subject = Node(Expression::kAttribute, std::move(subject));
      subject.value = tokens_.Is(Token::kInteger)
                          ? ParseNumber().value
                          : Text(tokens_.Expect(Token::kName, "an attribute"));
    } else if (tokens_.Accept("[")) {
      subject = ParseSubscript(std::move(subject));
      tokens_.Expect("]");
    } else if (tokens_.Is("(")) {
      subject = ParseCall(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::ParseSubscript(Expression subject) {
  Expression result = Node(Expression::kSlice, std::move(subject));
  AddOperand(result, tokens_.Is(":") ? Constant({}) : Parse());
  if (!tokens_.Is(":")) {
    result.kind = Expression::kBinary;
    result.binary = GetItem;
    return result;
  }
  for (int bound = 0; bound < 2; ++bound) {
    const bool given = tokens_.Accept(":") && !tokens_.Is(":") && !tokens_.Is("]");
    AddOperand(result, given ? Parse() : Constant({}));
  }
  return result;
}

Expression ExpressionParser::ParseCall(Expression callee) {
  Expression call = Node(Expression::kCall);
  call.value = callee.value;  // its name, if it has one
  AddOperand(call, std::move(callee));
  ParseArguments(call);
  return call;
}

Expression ExpressionParser::ParseFilter(Expression subject) {
  const std::string& name = tokens_.Expect(Token::kName, "a filter");
  Expression filter = Node(Expression::kFilter, std::move(subject));
  filter.value = Text(name);
  filter.builtin = FindFilter(name);
  if (tokens_.Is("(")) ParseArguments(filter);
  return filter;
}

Expression ExpressionParser::ParseTest(Expression subject) {
  const bool negated = tokens_.Accept("not");
  const std::string& name = tokens_.Expect(Token::kName, "a test");
  Expression test = Node(Expression::kTest, std::move(subject));
  test.value = Text(name);
  test.builtin = FindTest(name);
  const bool keyword =
      tokens_.Is("else") || tokens_.Is("or") || tokens_.Is("and") || tokens_.Is("if");
  if (tokens_.Is("(")) {
    ParseArguments(test);
  } else if ((tokens_.Is(Token::kName) && !keyword) || tokens_.Is(Token::kString) ||
             tokens_.Is(Token::kInteger) || tokens_.Is(Token::kFloat) || tokens_.Is("[") ||
             tokens_.Is("{")) {
    AddOperand(test, ParsePostfix(ParsePrimary()));
  }
  if (negated) return Node(Expression::kNot, std::move(test));
  return test;
}

void ExpressionParser::ParseArguments(Expression& call) {
  tokens_.Expect("(");
  tokens_.ParseUntil(")", [&] {
    if (tokens_.Accept("*")) return AddOperand(call, Node(Expression::kSpread, Parse()));
    if (tokens_.Accept("**")) return AddOperand(call, Node(Expression::kSpreadNamed, Parse()));
    if (!tokens_.Is(Token::kName) || !tokens_.Is("=", 1)) return AddOperand(call, Parse());
    const Text name(tokens_.Next().text);
    tokens_.Next();
    Expression named = Node(Expression::kNamed, Parse());
    named.value = name;
    AddOperand(call, std::move(named));
  });
}

}  // namespace ropewalk::jinja
