// What an op is, and how one is checked and run.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/context.h"
#include "runtime/tensor/options.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {

enum class Family : uint8_t {
  kCreate,
  kMove,
  kUnary,
  kBinary,
  kTernary,
  kReduce,
  kIndex,
  kShape,
  kOrder,
  kWindow,
  kProduct,
  kLinearAlgebra,
  kFunction,
  kModel
};
inline constexpr int kFamilyCount = 14;

// "unary", "linear_algebra": fit for a metric's label.
std::string_view Name(Family family);

class CodeBuilder;
struct Op;
struct Term;

// What a shape and type rule sees. The count of inputs and the options' names have been checked.
struct Signature {
  const Op& op;
  std::span<const Spec> inputs;
  const Options& options;
};

// What an evaluation sees. The rule has passed, every tensor is on the context's device, and some
// output has elements. Outputs are not cleared.
struct Call {
  const Op& op;
  std::span<const Tensor> inputs;
  const Options& options;
  std::span<const Tensor> outputs;
  const Context& context;
};

enum Trait : uint8_t {
  // Each element comes from the inputs' elements at its place, once broadcast. It can be a step of
  // a Program, and its output may be the very memory of an input of the same spec.
  kElementwise = 1,
  // The output is the first input's bytes under another spec.
  kView = 2,
  // Some input may be a model's weight. The rule must refuse the others.
  kTakesPacked = 4,
};

struct OptionDoc {
  std::string_view name;
  std::string_view fallback;  // for the manual; empty if the option is required
};

struct Op {
  std::string_view name;
  Family family = Family::kCreate;
  std::string_view inputs;  // for the manual and for errors: "tensor, indices"
  std::vector<OptionDoc> options;
  std::string_view doc;  // one line of Markdown
  // Errors of both are given the op's name and inputs by their caller.
  StatusOr<Specs> (*infer)(const Signature&) = nullptr;
  // Null for `inspect`, whose output's size depends on values.
  Status (*evaluate)(const Call&) = nullptr;
  uint8_t traits = 0;
  // Tells apart the ops that share `infer` and `evaluate`.
  int variant = 0;
  int min_inputs = 0;
  int max_inputs = 0;
  // Writes a kElementwise op as code. This is also its type rule.
  StatusOr<Term> (*lower)(CodeBuilder&, const Op&, std::span<const Term> inputs,
                          const Options&) = nullptr;

  bool Is(Trait trait) const { return (traits & trait) != 0; }
};

// The count of inputs, and the names of the options.
Status CheckForm(const Op& op, int64_t inputs, const Options& options);

// Checks a call and gives its outputs' specs, which are valid. It touches no device.
StatusOr<Specs> Infer(const Op& op, std::span<const Spec> inputs, const Options& options);

// Fills `outputs`, which have the specs that Infer gave and overlap no input. Every tensor is on
// the context's device. On a GPU the work may still be running when this returns.
Status Evaluate(const Context& context, const Op& op, std::span<const Tensor> inputs,
                const Options& options, std::span<const Tensor> outputs);

// Infers, brings the inputs to the context's device, allocates and evaluates.
StatusOr<Tensors> Apply(const Context& context, const Op& op, std::span<const Tensor> inputs,
                        const Options& options);

}  // namespace ropewalk::tensor
