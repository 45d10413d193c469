// What the ops of this folder share.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "kernels/tensor/heavy/kernels.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/op.h"

namespace ropewalk::tensor {

// Joins a context to its device's kernels.
class Work final : public heavy::Call {
 public:
  static StatusOr<Work> On(const Context& context);

  const Context& context() const { return *context_; }
  heavy::Kernels& kernels() const { return *kernels_; }
  bool on_gpu() const { return context_->device().gpu() != nullptr; }

  Status Check() override { return context_->Check(); }
  StatusOr<Buffer> Allocate(int64_t bytes) override { return context_->device().Allocate(bytes); }

  Status Run(const heavy::IndexKernel& kernel, int64_t items, int64_t cost) {
    return kernels_->Run(kernel, items, cost, *this);
  }

 private:
  Work(const Context& context, heavy::Kernels& kernels) : context_(&context), kernels_(&kernels) {}

  const Context* context_;
  heavy::Kernels* kernels_;
};

// Makes an op's evaluation from a function that also takes its Work.
template <Status (*kEvaluate)(const Call&, Work&)>
Status WithWork(const Call& call) {
  RW_RETURN_IF_ERROR(call.context.device().RequireChecked(call.op.name));
  RW_ASSIGN_OR_RETURN(Work work, Work::On(call.context));
  return kEvaluate(call, work);
}

// Whether permuting by `axes` would move any element.
bool Moves(std::span<const int64_t> shape, std::span<const int64_t> axes);

// Permutes and converts, sharing the tensor's storage if neither changes anything.
StatusOr<Tensor> Arrange(const Context& context, const Tensor& tensor,
                         std::span<const int64_t> axes, Type type);

// Has `fill` write a tensor of spec `working`, whose permutation by `axes`, converted, is `out`.
// That tensor is `out` itself where it can be. No axes means no permutation.
Status Produce(const Context& context, const Spec& working, std::span<const int64_t> axes,
               const Tensor& out, absl::FunctionRef<Status(const Tensor&)> fill);

// The axes that move `axis` to the end, and the axes that undo a permutation.
Ints MovedToEnd(int axis, int rank);
Ints Inverse(std::span<const int64_t> axes);

// An option that must lie from `lowest` to `highest`.
StatusOr<int64_t> GetIntWithin(const Options& options, std::string_view name, int64_t fallback,
                               int64_t lowest, int64_t highest);

// Each file's rows.
void AddAttentionOp(std::vector<Op>& table);
void AddConvOp(std::vector<Op>& table);
void AddFftOps(std::vector<Op>& table);
void AddLayerOps(std::vector<Op>& table);
void AddLinearAlgebraOps(std::vector<Op>& table);
void AddProductOps(std::vector<Op>& table);
void AddQuantizedOps(std::vector<Op>& table);
void AddRescaleOp(std::vector<Op>& table);
void AddRopeOps(std::vector<Op>& table);

}  // namespace ropewalk::tensor
