#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/token_stream.h"

namespace ropewalk::jinja {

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
