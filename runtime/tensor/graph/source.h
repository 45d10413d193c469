// A module as its author wrote it. Nothing in it has been checked.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/tensor/devices/device_set.h"
#include "runtime/tensor/ops/table.h"
#include "runtime/tensor/options.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor::graph {

// What a module may hold. docs/modules.md states each of these.
inline constexpr size_t kMaxFunctions = 1024;
inline constexpr size_t kMaxNameBytes = 64;
inline constexpr size_t kMaxArguments = 4096;  // of a function, and as many results
inline constexpr int kMaxCallDepth = 32;
// Both hold before and after inlining. An item is an input, a result or an option's value.
inline constexpr int64_t kMaxOps = 65'536;
inline constexpr int64_t kMaxItems = int64_t{1} << 20;

// Constant folding leaves larger values to be computed on the device.
inline constexpr int64_t kMaxFoldedValueBytes = int64_t{64} << 10;
inline constexpr int64_t kMaxFoldedBytes = int64_t{16} << 20;
inline constexpr int64_t kFoldingScratchBytes = int64_t{64} << 20;

inline constexpr size_t kMaxTextBytes = size_t{1} << 20;

// Holds literals. It has no quota, since the limits on requests and on executables bound them.
kernels::Device& HostDevice();

struct Operand {
  enum class Kind : uint8_t { kArgument, kResult, kLiteral, kBound };

  static Operand Argument(int index) { return {Kind::kArgument, 0, index, {}}; }
  static Operand Result(int op, int index = 0) { return {Kind::kResult, op, index, {}}; }
  // `value` is on HostDevice().
  static Operand Literal(Tensor value) { return {Kind::kLiteral, 0, 0, std::move(value)}; }
  static Operand Bound(int index) { return {Kind::kBound, 0, index, {}}; }

  Kind kind = Kind::kArgument;
  int op = 0;
  int index = 0;
  Tensor literal;
};

struct SourceOp {
  std::string name;
  std::vector<Operand> inputs;
  // The option "function" is text that names a function of the module.
  Options options;
};

struct SourceFunction {
  std::string name;
  std::vector<Spec> arguments;
  std::vector<SourceOp> ops;
  std::vector<Operand> results;
  std::vector<Spec> result_specs;
};

struct SourceModule {
  std::vector<SourceFunction> functions;
  // Tensors, such as weights, that are given when the compiled module is loaded.
  std::vector<Spec> bound;
};

// `what` starts the error: "a function".
Status CheckName(std::string_view what, std::string_view name);
// Checks the functions' count, names, arguments and declared results.
Status CheckDeclarations(std::span<const SourceFunction> functions);

}  // namespace ropewalk::tensor::graph
