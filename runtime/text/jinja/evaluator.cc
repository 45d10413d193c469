#include "runtime/text/jinja/evaluator.h"

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"

namespace ropewalk::jinja {

Scopes::Guard::Guard(Scopes& scopes, Handle parent) : scopes_(scopes) {
  if (parent.index >= scopes.stack_.size() || scopes.stack_[parent.index].serial != parent.serial) {
    FailUnsupported("calling a macro after the block that defined it is not supported");
  }
  scopes.stack_.push_back({parent.index, ++scopes.last_serial_});
}

Scopes::Scopes(const Program& program, const Dict& variables) : stack_(1) {
  for (const Text& name : program.names) {
    const Value* given = variables.Find(name);
    top_level_.push_back(given ? *given : Undefined{name});
  }
}

const Value& Scopes::Get(Symbol symbol) const {
  for (size_t i = stack_.size() - 1; i > 0; i = stack_[i].parent) {
    Budget::Spend(1 + stack_[i].variables.size() / 16);
    for (const auto& [name, value] : stack_[i].variables) {
      if (name == symbol) return value;
    }
  }
  return top_level_[symbol];
}

void Scopes::Set(Symbol symbol, Value value) {
  if (stack_.size() == 1) {
    top_level_[symbol] = std::move(value);
    return;
  }
  auto& variables = stack_.back().variables;
  Budget::Spend(1 + variables.size() / 16);
  for (auto& [name, old_value] : variables) {
    if (name != symbol) continue;
    old_value = std::move(value);
    return;
  }
  if (variables.empty()) variables.reserve(4);
  variables.emplace_back(symbol, std::move(value));
}

DepthGuard Evaluator::Enter(int line) {
  line_ = line;
  Budget::Spend();
  return {depth_, kMaxEvaluationDepth, "the template recurses"};
}

Value Evaluator::Evaluate(const Expression& expression) {
  const DepthGuard guard = Enter(expression.line);
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Expression::kVariable:
      return scopes_.Get(expression.symbol);
    case Expression::kList:
    case Expression::kTuple:
    case Expression::kDict:
      return EvaluateContainer(expression);
    case Expression::kAttribute:
      return GetAttribute(Evaluate(operands[0]), expression.value);
    case Expression::kSlice:
      return EvaluateSlice(expression);
    case Expression::kBinary:
      return EvaluateBinary(expression);
    case Expression::kComparison:
      return EvaluateComparison(expression);
    case Expression::kAnd:
    case Expression::kOr: {
      Value left = Evaluate(operands[0]);
      if (left.IsTrue() == (expression.kind == Expression::kOr)) return left;
      return Evaluate(operands[1]);
    }
    case Expression::kNot:
      return !Evaluate(operands[0]).IsTrue();
    case Expression::kNegate:
      return Negate(Evaluate(operands[0]));
    case Expression::kConditional:
      return Evaluate(operands[Evaluate(operands[1]).IsTrue() ? 0 : 2]);
    case Expression::kCall:
      return Call(expression);
    case Expression::kFilter:
    case Expression::kTest:
      return ApplyBuiltin(expression, Evaluate(operands[0]));
    default:  // the parts of other nodes never come here
      return expression.value;
  }
}

Value Evaluator::Filter(const Expression& filters, const Text& text) {
  if (filters.kind == Expression::kBlockText) return text;
  const DepthGuard guard = Enter(filters.line);
  return ApplyBuiltin(filters, Filter(filters.operands[0], text));
}

Value Evaluator::Call(const Expression& call, const Value* caller) {
  const Value callee = Evaluate(call.operands[0]);
  if (!callee.object()) callee.FailExpected("something to call");
  Arguments arguments = EvaluateArguments(call);
  if (caller) arguments.named.Set(Text("caller"), *caller);
  Value result = callee.object()->Call(arguments);
  line_ = call.line;
  return result;
}

Value Evaluator::EvaluateContainer(const Expression& expression) {
  Vector<Value> items;
  items.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) items.push_back(Evaluate(operand));
  if (expression.kind != Expression::kDict) {
    return List(std::move(items),
                expression.kind == Expression::kList ? List::kList : List::kTuple);
  }
  Dict dict;
  for (size_t i = 0; i < items.size(); i += 2) dict.Set(items[i], items[i + 1]);
  return dict;
}

Value Evaluator::EvaluateSlice(const Expression& slice) {
  const Value subject = Evaluate(slice.operands[0]);
  const Value start = Evaluate(slice.operands[1]);
  const Value stop = Evaluate(slice.operands[2]);
  return GetSlice(subject, start, stop, Evaluate(slice.operands[3]));
}

Value Evaluator::EvaluateBinary(const Expression& binary) {
  const Value left = Evaluate(binary.operands[0]);
  return binary.binary(left, Evaluate(binary.operands[1]));
}

bool Evaluator::EvaluateComparison(const Expression& chain) {
  Value left = Evaluate(chain.operands[0]);
  for (const Expression& link : std::span(chain.operands).subspan(1)) {
    Value right = Evaluate(link.operands[0]);
    if (!link.comparison(left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Evaluator::ApplyBuiltin(const Expression& expression, const Value& subject) {
  const Arguments arguments = EvaluateArguments(expression);
  if (expression.builtin) return expression.builtin(subject, arguments);
  const auto require = expression.kind == Expression::kFilter ? RequireFilter : RequireTest;
  return require(arguments.callee)(subject, arguments);
}

Arguments Evaluator::EvaluateArguments(const Expression& call) {
  Arguments arguments{call.value.text() ? call.value.text()->view() : "function"};
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    if (argument.kind == Expression::kNamed) {
      arguments.named.Set(argument.value, Evaluate(argument.operands[0]));
    } else if (argument.kind == Expression::kSpread) {
      for (const Value& item : Iterate(Evaluate(argument.operands[0]))) {
        arguments.positional.push_back(item);
      }
    } else if (argument.kind == Expression::kSpreadNamed) {
      const Value named = Evaluate(argument.operands[0]);
      for (const auto& [key, value] : named.AsDict().entries()) {
        arguments.named.Set(key.AsText(), value);
      }
    } else {
      arguments.positional.push_back(Evaluate(argument));
    }
  }
  line_ = call.line;
  return arguments;
}

}  // namespace ropewalk::jinja
