#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// The variables of one rendering. Scoping is lexical, and setting a variable hides an outer one.
class Scopes {
 public:
  // Names a scope without keeping it alive, so that a macro forms no cycle with its scope.
  struct Handle {
    size_t index = 0;
    uint64_t serial = 0;
  };

  // A new innermost scope, for as long as this lives.
  class Guard {
   public:
    explicit Guard(Scopes& scopes) : Guard(scopes, scopes.current()) {}
    Guard(Scopes& scopes, Handle parent);
    ~Guard() { scopes_.stack_.pop_back(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    Scopes& scopes_;
  };

  Scopes(const Program& program, const Dict& variables);

  Handle current() const { return {stack_.size() - 1, stack_.back().serial}; }
  const Value& Get(Symbol symbol) const;
  void Set(Symbol symbol, Value value);

 private:
  struct Scope {
    size_t parent = 0;
    uint64_t serial = 0;
    Vector<std::pair<Symbol, Value>> variables;
  };

  std::vector<Scope> stack_;  // the first stands for top_level_
  Vector<Value> top_level_;   // by symbol
  uint64_t last_serial_ = 0;
};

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
