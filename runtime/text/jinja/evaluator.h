#pragma once

#include "runtime/text/jinja/arguments.h"
#include "runtime/text/jinja/scopes.h"
#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// Computes expressions, for the statements of one rendering.
class Evaluator {
 public:
  explicit Evaluator(const Scopes& scopes) : scopes_(scopes) {}

  Value Evaluate(const Expression& expression);
  // Applies the filters of a set or filter block to its text.
  Value Filter(const Expression& filters, const Text& text);
  // Evaluates a kCall. The `caller` of a call block is passed by that name.
  Value Call(const Expression& call, const Value* caller = nullptr);

  // Counts a step, and a level of recursion while the result lives.
  DepthGuard Enter(int line);
  // The line being run, for errors.
  const int& line() const { return line_; }

 private:
  Value EvaluateContainer(const Expression& expression);
  Value EvaluateSlice(const Expression& slice);
  Value EvaluateBinary(const Expression& binary);
  bool EvaluateComparison(const Expression& chain);
  Value ApplyBuiltin(const Expression& expression, const Value& subject);
  Arguments EvaluateArguments(const Expression& call);

  const Scopes& scopes_;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace ropewalk::jinja
