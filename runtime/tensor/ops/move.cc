#include <algorithm>

#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kMaxBatches = 16384;

StatusOr<Specs> InferCopy(const Signature& call) { return Specs{call.inputs[0]}; }

StatusOr<Specs> InferToBinary(const Signature& call) {
  const Spec& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const int64_t limit, call.options.GetInt("limit", input.elements()));
  if (limit < 0) return InvalidArgument("option `limit` is negative: {}", limit);
  return One(Type::kU8, {std::min(limit, input.elements()) * SizeOf(input.type)});
}

StatusOr<Specs> InferToBatched(const Signature& call) {
  Spec batch = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const int64_t size, call.options.GetInt("batch_size"));
  RW_ASSIGN_OR_RETURN(const int discard, call.options.GetChoice("leftover", {"repeat", "discard"}));
  if (batch.rank() == 0) return InvalidArgument("a scalar cannot be cut into batches");
  const int64_t rows = std::exchange(batch.shape[0], size);
  if (size < 1 || size > rows) {
    return InvalidArgument("option `batch_size` must be from 1 to {}, but is {}", rows, size);
  }
  const int64_t count = discard != 0 ? rows / size : DivideUp(rows, size);
  if (count > kMaxBatches) {
    return InvalidArgument("it would give {} batches, but the limit is {}", count, kMaxBatches);
  }
  return Specs(count, batch);
}

Status EvaluateToBatched(const Call& call) {
  const Tensor& input = call.inputs[0];
  int64_t start = 0;
  for (const Tensor& batch : call.outputs) {
    RW_RETURN_IF_ERROR(call.context.Check());
    const int64_t count = std::min(batch.elements(), input.elements() - start);
    RW_RETURN_IF_ERROR(CopyStrided(call.context, Shape{count}, {input, {1}, start}, {batch, {1}}));
    RW_RETURN_IF_ERROR(CopyStrided(call.context, Shape{batch.elements() - count}, {input, {1}},
                                   {batch, {1}, count}));
    start += count;
  }
  return OkStatus();
}

StatusOr<Specs> InferInspect(const Signature&) {
  return InvalidArgument("the text's length depends on the values, so it cannot be in a module");
}

}  // namespace

Status CopyBytes(const Call& call) {
  const Tensor& input = call.inputs[0];
  const Tensor& output = call.outputs[0];
  if (input.data() == output.data()) return OkStatus();
  const Spec bytes = {Type::kU8, {output.bytes()}};
  if (call.context.device().is_gpu()) return input.View(bytes).CopyTo(output);
  return CopyStrided(call.context, bytes.shape, {input.View(bytes), {1}},
                     {output.View(bytes), {1}});
}

void AddMoveOps(OpRows& table) {
  table.Add("copy", Family::kMove, "tensor", {}, "The same values in memory of their own.",
            InferCopy, CopyBytes);
  table.Add("to_binary", Family::kMove, "tensor", {{"limit", "all"}},
            "The bytes of the first `limit` elements, as a u8 vector.", InferToBinary, CopyBytes);
  table.Add("to_batched", Family::kMove, "tensor",
            {{"batch_size"}, {"leftover", "`repeat`, or `discard`"}},
            "One output for each batch of rows. `repeat` fills the last from the start.",
            InferToBatched, EvaluateToBatched);
  table.Add("inspect", Family::kMove, "tensor", {{"limit", "50"}},
            "The type, the shape and the first `limit` elements, as text in a u8 vector. Not "
            "in modules.",
            InferInspect, nullptr, kTakesPacked);
}

}  // namespace ropewalk::tensor::ops
