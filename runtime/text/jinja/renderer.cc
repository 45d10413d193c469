
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/evaluator.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {
namespace {

enum class Flow { kNext, kBreak, kContinue };

class Renderer {
 public:
  Renderer(const Program& program, const Dict& variables)
      : program_(program), scopes_(program, variables), evaluator_(scopes_) {}

  Text Render() {
    Text out;
    AtLine(evaluator_.line(), [&] { return Run(program_.body, out); });
    return out;
  }

 private:
  class Macro : public Object {
   public:
    Macro(Renderer& renderer, const Statement& definition)
        : renderer_(renderer), definition_(definition), scope_(renderer.scopes_.current()) {}

    std::string_view type_name() const override { return "Macro"; }
    bool is_callable() const override { return true; }
    Value Call(const Arguments& arguments) override {
      const Scopes::Guard scope(renderer_.scopes_, scope_);
      renderer_.BindArguments(definition_.signature, arguments);
      Text out;
      renderer_.Run(definition_.blocks[0], out);
      return out;
    }

   private:
    Renderer& renderer_;
    const Statement& definition_;
    Scopes::Handle scope_;
  };

  Flow Run(const Block& block, Text& out) {
    for (const Statement& statement : block) {
      if (const Flow flow = Run(statement, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  Flow RunInScope(const Block& block, Text& out) {
    const Scopes::Guard scope(scopes_);
    return Run(block, out);
  }

  Flow Run(const Statement& statement, Text& out) {
    const DepthGuard guard = evaluator_.Enter(statement.line);
    const std::vector<Expression>& expressions = statement.expressions;
    switch (statement.kind) {
      case Statement::kPrint:
        out.Append(ToText(evaluator_.Evaluate(expressions[0])));
        break;
      case Statement::kIf:
        return RunIf(statement, out);
      case Statement::kFor:
        return RunFor(statement, out);
      case Statement::kSet:
        Assign(expressions[0], evaluator_.Evaluate(expressions[1]));
        break;
      case Statement::kSetBlock:
      case Statement::kFilter:
        return RunFiltered(statement, out);
      case Statement::kWith:
        return RunWith(statement, out);
      case Statement::kMacro:
        Assign(expressions[0], {MakeMetered<Macro>(*this, statement)});
        break;
      case Statement::kCall: {
        const Value caller(MakeMetered<Macro>(*this, statement));
        out.Append(ToText(evaluator_.Call(expressions[0], &caller)));
        break;
      }
      case Statement::kBreak:
        return Flow::kBreak;
      case Statement::kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Flow RunIf(const Statement& statement, Text& out) {
    for (size_t i = 0; i < statement.blocks.size(); ++i) {
      const bool is_else = i == statement.expressions.size();
      if (is_else || evaluator_.Evaluate(statement.expressions[i]).IsTrue()) {
        return Run(statement.blocks[i], out);
      }
    }
    return Flow::kNext;
  }

  Flow RunFor(const Statement& statement, Text& out) {
    const Expression& target = statement.expressions[0];
    Loop::Condition condition;
    if (statement.expressions.size() > 2) {
      condition = [&, outer = scopes_.current()](const Value& item) {
        const Scopes::Guard scope(scopes_, outer);
        Assign(target, item);
        return evaluator_.Evaluate(statement.expressions[2]).IsTrue();
      };
    }
    const auto loop = MakeMetered<Loop>(Iterate(evaluator_.Evaluate(statement.expressions[1])),
                                        std::move(condition));
    // Jinja runs the else block unless some pass reached the end of the body.
    bool reached_end = false;
    while (const Value* item = loop->Advance()) {
      const Scopes::Guard scope(scopes_);
      scopes_.Set(kLoopSymbol, {loop});
      Assign(target, *item);
      const Flow flow = Run(statement.blocks[0], out);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kNext) reached_end = true;
    }
    loop->Finish();
    if (reached_end || statement.blocks.size() == 1) return Flow::kNext;
    return RunInScope(statement.blocks[1], out);
  }

  Flow RunFiltered(const Statement& statement, Text& out) {
    Text body;
    if (const Flow flow = RunInScope(statement.blocks[0], body); flow != Flow::kNext) return flow;
    const Value result = evaluator_.Filter(statement.expressions.back(), body);
    if (statement.kind == Statement::kSetBlock) {
      Assign(statement.expressions[0], result);
    } else {
      out.Append(ToText(result));
    }
    return Flow::kNext;
  }

  Flow RunWith(const Statement& statement, Text& out) {
    Vector<Value> values;
    for (size_t i = 1; i < statement.expressions.size(); i += 2) {
      values.push_back(evaluator_.Evaluate(statement.expressions[i]));
    }
    const Scopes::Guard scope(scopes_);
    for (size_t i = 0; i < values.size(); ++i) Assign(statement.expressions[2 * i], values[i]);
    return Run(statement.blocks[0], out);
  }

  void Assign(const Expression& target, const Value& value) {
    if (target.kind == Expression::kVariable) return scopes_.Set(target.symbol, value);
    if (target.kind == Expression::kAttribute) {
      const Value& owner = scopes_.Get(target.operands[0].symbol);
      auto* space = owner.object_as<Namespace>();
      if (!space) owner.FailExpected("a namespace to set an attribute of");
      return space->attributes.Set(target.value, value);
    }
    const List items = Iterate(value);
    if (items.size() != target.operands.size()) {
      Fail("cannot unpack {} values into {}", items.size(), target.operands.size());
    }
    for (size_t i = 0; i < items.size(); ++i) Assign(target.operands[i], items[i]);
  }

  void BindArguments(const Signature& signature, const Arguments& arguments) {
    const size_t count = signature.parameters.size();
    const Vector<Value>& positional = arguments.positional;
    if (signature.reads_varargs) {
      Vector<Value> rest(positional.begin() + std::min(count, positional.size()), positional.end());
      scopes_.Set(kVarargsSymbol, List(std::move(rest), List::kTuple));
    } else if (positional.size() > count) {
      Fail("the macro '{}' takes at most {} arguments", arguments.callee, count);
    }

    Dict used;
    for (size_t i = 0; i < count; ++i) {
      const auto& [symbol, fallback] = signature.parameters[i];
      const Text& name = program_.names[symbol];
      if (i < positional.size()) {
        scopes_.Set(symbol, positional[i]);
      } else if (const Value* named = arguments.named.Find(name)) {
        scopes_.Set(symbol, *named);
        used.Set(name, true);
      } else {
        scopes_.Set(symbol, Undefined{name});
        if (fallback) scopes_.Set(symbol, evaluator_.Evaluate(*fallback));
      }
    }

    Dict kwargs;
    for (const auto& [name, value] : arguments.named.entries()) {
      if (used.Find(name)) continue;
      if (name.AsText().view() == "caller") {
        scopes_.Set(kCallerSymbol, value);
      } else if (signature.reads_kwargs) {
        kwargs.Set(name, value);
      } else {
        Fail("the macro '{}' got the unexpected argument {}", arguments.callee,
             Quoted(name.AsText().view()));
      }
    }
    if (signature.reads_kwargs) scopes_.Set(kKwargsSymbol, std::move(kwargs));
  }

  const Program& program_;
  Scopes scopes_;
  Evaluator evaluator_;
};

}  // namespace

Text Render(const Program& program, const Dict& variables) {
  return Renderer(program, variables).Render();
}

}  // namespace ropewalk::jinja
