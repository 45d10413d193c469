#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// A position in the lexer's tokens. A "word" is a name or an operator.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  // The line of the token last taken or complained of.
  const int& line() const { return line_; }

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  const Token& Next() {
    const Token& token = Peek();
    line_ = token.line;
    ++position_;
    return token;
  }

  bool Is(Token::Kind kind) const { return Peek().kind == kind; }
  bool Is(std::string_view word, size_t ahead = 0) const {
    const Token& token = Peek(ahead);
    return (token.kind == Token::kName || token.kind == Token::kOperator) && token.text == word;
  }

  bool Accept(std::string_view word) {
    if (!Is(word)) return false;
    Next();
    return true;
  }

  void Expect(std::string_view word) {
    if (!Accept(word)) FailExpected(Quoted(word));
  }

  const std::string& Expect(Token::Kind kind, std::string_view description) {
    if (!Is(kind)) FailExpected(description);
    return Next().text;
  }

  [[noreturn]] void FailExpected(std::string_view description) {
    const Token& found = Next();
    Fail("expected {}, found {}", description,
         found.kind == Token::kEnd ? "the template's end" : Quoted(found.text));
  }

  // Calls `parse_item` for each item of a list with commas, and takes the `closer` after it.
  template <typename ParseItem>
  void ParseUntil(std::string_view closer, const ParseItem& parse_item) {
    while (!Accept(closer)) {
      parse_item();
      if (!Is(closer) && !Accept(",")) FailExpected("',' or " + Quoted(closer));
    }
  }

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int line_ = 1;
};

// Jinja's grammar of expressions, by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens);

  // Without `conditional`, an `if` is left for the caller.
  Expression Parse(bool conditional = true);
  // As Parse, but commas make a tuple.
  Expression ParseTuple(bool conditional = true);
  // What is assigned to: a variable, a namespace's attribute or a tuple of targets.
  Expression ParseTarget();
  Expression ParseVariable();
  // The filters of a block. If `bare`, the first has no `|` before it.
  Expression ParseBlockFilters(bool bare);

  // Counts one level of tags or brackets.
  DepthGuard Nest() { return {nesting_, kMaxSyntaxNesting, "the template is nested"}; }

  const std::vector<Text>& names() const { return names_; }
  int uses(Symbol symbol) const { return uses_[symbol]; }

  // How many ifs enclose this point. Inside one, Jinja lets an unknown filter pass until it is run.
  int open_conditions = 0;
  void RequireKnownBuiltins(const Expression& expression) const;

 private:
  Symbol Intern(const std::string& name);
  Expression Node(Expression::Kind kind) const;
  Expression Node(Expression::Kind kind, Expression first) const;
  Expression Constant(Value value) const;

  Expression ParseLogical(Expression::Kind kind);
  Expression ParseNot();
  Expression ParseComparison();
  Expression ParseBinary(int level);
  Expression ParseUnary(bool with_filters);
  Expression ParsePrimary();
  Expression ParseNumber();
  Expression ParsePostfix(Expression subject);
  Expression ParseSubscript(Expression subject);
  Expression ParseCall(Expression callee);
  Expression ParseFilter(Expression subject);
  Expression ParseTest(Expression subject);
  void ParseArguments(Expression& call);

  TokenStream& tokens_;
  std::map<std::string, Symbol> symbols_;
  std::vector<Text> names_;
  std::vector<int> uses_;
  int nesting_ = 0;
};

}  // namespace ropewalk::jinja
