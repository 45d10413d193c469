// quantize, dequantize, quantized_matmul and embedding.
//
// A quantized tensor is u8[..., blocks, block_bytes], and holds GGUF's blocks. No two formats have
// blocks of one size, so the shape says which it is.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/quant/codec.h"
#include "runtime/tensor/ops/families.h"
#include "runtime/tensor/ops/rows.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kMaxMatrixRows = 1 << 24;
constexpr int64_t kValuesPerCopy = 1 << 20;
constexpr int64_t kBytesPerRead = 256 << 10;
// A multiple of every block size, whose bytes are a multiple of 4.
constexpr int64_t kValuesPerTask = 512;

StatusOr<DType> ReadFormat(const Options& options) {
  const Value* value = options.Find("format");
  if (value == nullptr) return DType::kQ8_0;
  std::vector<std::string> names;
  for (const DTypeInfo& info : WritableDTypes()) {
    if (!IsQuantized(info.type)) continue;
    const auto* text = value->As<std::string>();
    if (text != nullptr && absl::EqualsIgnoreCase(*text, std::string(info.name))) return info.type;
    names.push_back(absl::AsciiStrToLower(std::string(info.name)));
  }
  return InvalidArgument("format is {}, but must be one of {}", ToString(*value),
                         fmt::join(names, ", "));
}

// What a quantized tensor or a model's weight stands for.
struct Stored {
  DType type;
  Shape shape;
};

StatusOr<Stored> ReadStored(const Spec& spec) {
  if (spec.packed) return Stored{*spec.packed, spec.shape};
  for (const DTypeInfo& info : WritableDTypes()) {
    if (IsQuantized(info.type) && spec.type == Type::kU8 && spec.rank() >= 2 &&
        spec.shape.back() == info.block_bytes) {
      Shape shape(spec.shape.begin(), spec.shape.end() - 1);
      shape.back() *= info.block_size;
      return Stored{info.type, shape};
    }
  }
  return InvalidArgument("{} is neither what quantize gives nor a model's weight", ToString(spec));
}

StatusOr<Stored> ReadMatrix(const Spec& spec) {
  RW_ASSIGN_OR_RETURN(Stored stored, ReadStored(spec));
  if (stored.shape.size() != 2 || stored.shape[0] > kMaxMatrixRows || stored.shape[1] == 0) {
    return InvalidArgument(
        "the weight stands for {}, but must be a matrix of at most {} rows, with some columns",
        ToString(stored.shape), kMaxMatrixRows);
  }
  RW_RETURN_IF_ERROR(CheckRowWidth(stored.shape[1]));
  return stored;
}

// Packs the weight on its first use, and keeps the result with it.
StatusOr<std::shared_ptr<const Matrix>> Packed(const Context& context, const Tensor& weight) {
  PackedSlot unshared;
  PackedSlot& slot = weight.packed_slot() != nullptr ? *weight.packed_slot() : unshared;
  const std::lock_guard lock(slot.mutex);
  if (slot.matrix == nullptr) {
    RW_ASSIGN_OR_RETURN(const Stored stored, ReadMatrix(weight.spec()));
    kernels::Device& device = context.device();
    Matrix matrix = {stored.type, static_cast<int>(stored.shape[0]),
                     static_cast<int>(stored.shape[1])};
    RW_ASSIGN_OR_RETURN(matrix.packed, device.Allocate(device.PackedBytes(matrix)));
    const auto read = [&](int64_t first_row, std::span<std::byte> out) {
      return weight.Read(out, first_row * RowBytes(matrix.type, matrix.columns));
    };
    RW_RETURN_IF_ERROR(device.Pack(matrix, read, context.slices(), kBytesPerRead));
    slot.matrix = std::make_shared<Matrix>(std::move(matrix));
  }
  return slot.matrix;
}

// The codecs are host code. Calls body(begin, end) on runs of `count` values.
Status OnHost(const Context& context, int64_t count, double value_cost,
              absl::FunctionRef<void(int64_t, int64_t)> body) {
  return context.slices().ForEach(DivideUp(count, kValuesPerTask), value_cost * kValuesPerTask,
                                  [&](int64_t begin, int64_t end) {
                                    body(begin * kValuesPerTask,
                                         std::min(end * kValuesPerTask, count));
                                  });
}

StatusOr<Specs> InferQuantize(const Signature& call) {
  RW_RETURN_IF_ERROR(CheckActivations("the input", call.inputs[0]));
  RW_ASSIGN_OR_RETURN(const DType type, ReadFormat(call.options));
  const DTypeInfo& info = Info(type);
  Shape shape = call.inputs[0].shape;
  if (shape.empty() || shape.back() % info.block_size != 0) {
    return InvalidArgument("the last axis must be a multiple of {}, the block size of {}",
                           info.block_size, absl::AsciiStrToLower(std::string(info.name)));
  }
  shape.back() /= info.block_size;
  shape.push_back(info.block_bytes);
  return Specs{{Type::kU8, shape}};
}

Status Quantize(const Call& call) {
  RW_ASSIGN_OR_RETURN(const DType type, ReadFormat(call.options));
  RW_ASSIGN_OR_RETURN(const Tensor x, Convert(call.context, call.inputs[0], Type::kF32));
  for (int64_t first = 0; first < x.elements(); first += kValuesPerCopy) {
    std::vector<float> values(std::min(kValuesPerCopy, x.elements() - first));
    std::vector<std::byte> blocks(RowBytes(type, std::ssize(values)));
    RW_RETURN_IF_ERROR(x.Read(std::as_writable_bytes(std::span(values)), first * 4));
    const auto bad = std::ranges::find_if(values, [](float v) { return !std::isfinite(v); });
    if (bad != values.end()) {
      return InvalidArgument("element {} is {}, which no block can hold",
                             first + (bad - values.begin()), *bad);
    }
    // The formats with long blocks search for their scales.
    const double cost = Info(type).block_size > 32 ? 600 : 12;
    RW_RETURN_IF_ERROR(
        OnHost(call.context, std::ssize(values), cost, [&](int64_t begin, int64_t end) {
          EncodeValues(type, std::span(values).subspan(begin, end - begin),
                       &blocks[RowBytes(type, begin)]);
        }));
    RW_RETURN_IF_ERROR(call.outputs[0].Write(blocks, RowBytes(type, first)));
  }
  return OkStatus();
}

Status LookUp(const Context& context, const Tensor& table, std::span<const int32_t> ids,
              const Tensor& out) {
  RW_ASSIGN_OR_RETURN(const std::shared_ptr<const Matrix> matrix, Packed(context, table));
  return TensorRows::Produce(context, out, matrix->columns, [&](const TensorRows& rows) {
    return ForEachSlice(context, rows.count(), 8.0 * matrix->columns, 1,
                        [&](kernels::Backend& backend, int64_t first, int count) {
                          backend.Embed(*matrix, ids.subspan(first, count), false,
                                        rows.Slice(first, count));
                        });
  });
}

StatusOr<Specs> InferDequantize(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Stored stored, ReadStored(call.inputs[0]));
  RW_ASSIGN_OR_RETURN(const Type type, call.options.GetType("type", Type::kF32));
  if (!IsFloat(type)) return InvalidArgument("type is {}, but must be a float type", Name(type));
  return Specs{{type, stored.shape}};
}

Status Decode(const Context& context, DType type, const Tensor& from, const Tensor& to) {
  for (int64_t first = 0; first < to.elements(); first += kValuesPerCopy) {
    std::vector<float> values(std::min(kValuesPerCopy, to.elements() - first));
    std::vector<std::byte> blocks(RowBytes(type, std::ssize(values)));
    RW_RETURN_IF_ERROR(from.Read(blocks, RowBytes(type, first)));
    RW_RETURN_IF_ERROR(OnHost(context, std::ssize(values), 3, [&](int64_t begin, int64_t end) {
      DecodeValues(type, &blocks[RowBytes(type, begin)],
                   std::span(values).subspan(begin, end - begin));
    }));
    RW_RETURN_IF_ERROR(to.Write(std::as_bytes(std::span(values)), first * 4));
  }
  return OkStatus();
}

Status Dequantize(const Call& call) {
  const Tensor& x = call.inputs[0];
  const Tensor& out = call.outputs[0];
  if (x.spec().packed) {
    std::vector<int32_t> ids(x.shape()[0]);
    std::iota(ids.begin(), ids.end(), 0);
    return LookUp(call.context, x, ids, out);
  }
  RW_ASSIGN_OR_RETURN(const Stored stored, ReadStored(x.spec()));
  return Produce(call.context, {Type::kF32, out.shape()}, {}, out,
                 [&](const Tensor& to) { return Decode(call.context, stored.type, x, to); });
}

bool IsPlainTable(const Spec& table) { return table.rank() == 2 && !table.packed; }

StatusOr<Specs> InferEmbedding(const Signature& call) {
  const Spec& table = call.inputs[1];
  if (!IsInteger(call.inputs[0].type)) return InvalidArgument("the ids must be integers");
  Spec out = {table.type, call.inputs[0].shape};
  if (IsPlainTable(table)) {
    out.shape.push_back(table.shape[1]);
  } else if (table.packed || table.type == Type::kU8) {
    RW_ASSIGN_OR_RETURN(const Stored stored, ReadMatrix(table));
    out.type = Type::kF32;
    out.shape.push_back(stored.shape[1]);
  } else {
    return InvalidArgument("the table must be [entries, width]");
  }
  return Specs{out};
}

Status Embedding(const Call& call) {
  const Tensor& table = call.inputs[1];
  if (IsPlainTable(table.spec())) {
    RW_ASSIGN_OR_RETURN(const Op* take, FindOp("take"));
    const Tensor inputs[] = {table, call.inputs[0]};
    return Evaluate(call.context, *take, inputs, {}, call.outputs);
  }
  RW_ASSIGN_OR_RETURN(const Tensor wide, Convert(call.context, call.inputs[0], Type::kS64));
  std::vector<int64_t> ids(wide.elements());
  RW_RETURN_IF_ERROR(wide.Read(std::as_writable_bytes(std::span(ids))));
  for (const int64_t id : ids) {
    if (id < 0 || id >= table.shape()[0]) {
      return InvalidArgument("id {} is outside a table of {} entries", id, table.shape()[0]);
    }
  }
  return LookUp(call.context, table, std::vector<int32_t>(ids.begin(), ids.end()), call.outputs[0]);
}

}  // namespace

StatusOr<Shape> ProjectedShape(std::span<const Spec> inputs, int64_t rows, int64_t columns) {
  Shape shape = inputs[0].shape;
  if (inputs[0].packed || (inputs.size() > 2 && inputs[2].packed)) {
    return InvalidArgument("only the second input may be a model's weight; dequantize the other");
  }
  if (shape.empty() || shape.back() != columns) {
    return InvalidArgument("the last axis of x must be {}, the weight's number of columns",
                           columns);
  }
  if (inputs.size() > 2 && inputs[2].shape != Shape{rows}) {
    return InvalidArgument("the bias must have the shape [{}]", rows);
  }
  shape.back() = rows;
  return shape;
}

StatusOr<Specs> InferQuantizedMatMul(const Signature& call) {
  RW_RETURN_IF_ERROR(CheckActivations("x", call.inputs[0]));
  if (call.inputs.size() > 2) RW_RETURN_IF_ERROR(CheckActivations("the bias", call.inputs[2]));
  RW_ASSIGN_OR_RETURN(const Stored weight, ReadMatrix(call.inputs[1]));
  RW_ASSIGN_OR_RETURN(Shape shape, ProjectedShape(call.inputs, weight.shape[0], weight.shape[1]));
  return Specs{{call.inputs[0].type, std::move(shape)}};
}

Status QuantizedMatMul(const Call& call) {
  RW_ASSIGN_OR_RETURN(const std::shared_ptr<const Matrix> weight,
                      Packed(call.context, call.inputs[1]));
  RW_ASSIGN_OR_RETURN(const TensorRows x,
                      TensorRows::From(call.context, call.inputs[0], weight->columns));
  TensorRows bias;
  if (call.inputs.size() > 2) {
    RW_ASSIGN_OR_RETURN(bias, TensorRows::From(call.context, call.inputs[2], weight->rows));
  }
  const double row_cost = 1.0 * weight->rows * weight->columns / 64;
  return TensorRows::Produce(
      call.context, call.outputs[0], weight->rows, [&](const TensorRows& out) {
        return ForEachSlice(call.context, x.count(), row_cost, weight->columns,
                            [&](kernels::Backend& backend, int64_t first, int count) {
                              const Projection projection = {weight.get(), bias.data(),
                                                             out.Slice(first, count)};
                              backend.MatMul(x.Slice(first, count), {&projection, 1});
                            });
      });
}

void AddQuantizedOps(OpRows& table) {
  table.Add("embedding", Family::kModel, "ids, table", {},
            "The row of `table` for each id. A quantized table or a model's weight gives f32.",
            InferEmbedding, Embedding, kTakesPacked);
  table.Add("quantize", Family::kModel, "tensor", {{"format", "q8_0"}},
            "Encodes the last axis as GGUF blocks, giving `u8[..., blocks, block_bytes]`.",
            InferQuantize, Quantize);
  table.Add("dequantize", Family::kModel, "quantized", {{"type", "f32"}},
            "The values of what `quantize` gave, or of a model's weight.", InferDequantize,
            Dequantize, kTakesPacked);
  table.Add(
      "quantized_matmul", Family::kModel, "x, weight, bias (optional)", {},
      "`linear` with a weight that `quantize` gave, or with a model's, by generation's kernel.",
      InferQuantizedMatMul, QuantizedMatMul, kTakesPacked);
}

}  // namespace ropewalk::tensor::ops
