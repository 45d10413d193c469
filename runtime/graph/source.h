// A module as its author wrote it. Nothing in it has been checked.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/tensor/options.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::graph {

// Holds literals. It has no quota, since the limits on requests and on executables bound them.
tensor::Device& HostDevice();

struct Operand {
  enum class Kind : uint8_t { kArgument, kResult, kLiteral, kBound };

  static Operand Argument(int index) { return {Kind::kArgument, 0, index, {}}; }
  static Operand Result(int op, int index = 0) { return {Kind::kResult, op, index, {}}; }
  // `value` is on HostDevice().
  static Operand Literal(tensor::Tensor value) { return {Kind::kLiteral, 0, 0, std::move(value)}; }
  static Operand Bound(int index) { return {Kind::kBound, 0, index, {}}; }

  Kind kind = Kind::kArgument;
  int op = 0;
  int index = 0;
  tensor::Tensor literal;
};

struct SourceOp {
  std::string name;
  std::vector<Operand> inputs;
  // The option "function" is text that names a function of the module.
  tensor::Options options;
};

struct SourceFunction {
  std::string name;
  std::vector<tensor::Spec> arguments;
  std::vector<SourceOp> ops;
  std::vector<Operand> results;
  std::vector<tensor::Spec> result_specs;
};

struct SourceModule {
  std::vector<SourceFunction> functions;
  // Tensors, such as weights, that are given when the compiled module is loaded.
  std::vector<tensor::Spec> bound;
};

// `what` starts the error: "a function".
Status CheckName(std::string_view what, std::string_view name);
// Checks the functions' count, names, arguments and declared results.
Status CheckDeclarations(std::span<const SourceFunction> functions);

}  // namespace ropewalk::graph
