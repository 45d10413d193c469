// Short ways to write a module, and to look at what a pass made of it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {

inline Spec F32(Shape shape) { return {Type::kF32, std::move(shape)}; }
inline Operand Arg(int index) { return Operand::Argument(index); }
inline Operand Out(int op, int index = 0) { return Operand::Result(op, index); }

template <typename T>
Operand Literal(Spec spec, std::vector<T> elements) {
  return Operand::Literal(
      Tensor::FromBytes(HostDevice(), std::move(spec), std::as_bytes(std::span(elements))).value());
}
inline Operand Number(float value) { return Literal<float>(F32({}), {value}); }

inline SourceOp CallOf(const std::string& function, std::vector<Operand> inputs) {
  return {"call", std::move(inputs), {{"function", function}}};
}

// A function that returns its last op's result.
inline SourceFunction Func(std::string name, std::vector<Spec> arguments, std::vector<SourceOp> ops,
                           Spec result) {
  const Operand last = ops.empty() ? Arg(0) : Out(static_cast<int>(ops.size()) - 1);
  return {std::move(name), std::move(arguments), std::move(ops), {last}, {std::move(result)}};
}

inline Module Verified(std::vector<SourceFunction> functions, std::vector<Spec> bound = {}) {
  return Verify({std::move(functions), std::move(bound)}, 1).value();
}

inline Function Main(std::vector<Spec> arguments, std::vector<SourceOp> ops, Spec result,
                     std::vector<Spec> bound = {}) {
  return Verified({Func("main", std::move(arguments), std::move(ops), std::move(result))},
                  std::move(bound))
      .main();
}

// The nodes' names, with spaces between.
inline std::string Names(const Function& function) {
  std::string names;
  for (const Node& node : function.nodes) (names += names.empty() ? "" : " ") += node.name();
  return names;
}

inline std::string Text(const Function& function) { return Print({{function}, {}}); }

inline Context Unlimited() { return Context(HostDevice()); }

}  // namespace ropewalk::tensor::graph
