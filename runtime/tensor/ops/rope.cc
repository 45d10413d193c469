// rope and rope_qk. An op's variant is how many tensors it rotates; a table of angles may follow.
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/ops/tensor/range_kernels.h"
#include "runtime/tensor/ops/rows.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kMaxPosition = std::numeric_limits<int32_t>::max();

struct Rotation {
  int64_t offset = 0, tokens = 0, pairs = 0;
  bool halves = false;
  double log_base = 0;  // after NTK scaling
};

Status CheckTable(const Spec& table, const Rotation& r, const Options& options) {
  if (options.Has("base") || options.Has("alpha")) {
    return InvalidArgument("base and alpha do not apply when freqs gives the angles");
  }
  if (table.type != Type::kF32 || table.rank() != 2 || table.shape[1] != r.pairs) {
    return InvalidArgument("freqs must be f32[positions, {}]", r.pairs);
  }
  if (r.offset + r.tokens > table.shape[0]) {
    return InvalidArgument("offset {} and {} tokens pass the {} positions of freqs", r.offset,
                           r.tokens, table.shape[0]);
  }
  return OkStatus();
}

StatusOr<double> ReadLogarithm(const Options& options, std::string_view name, double fallback) {
  RW_ASSIGN_OR_RETURN(const double value, options.GetFloat(name, fallback));
  if (value >= 1e-30 && value <= 1e30) return PortableLog(value);
  return InvalidArgument("{} is {}, but must be from 1e-30 to 1e30", name, value);
}

StatusOr<Rotation> ReadRotation(const Shape& shape, const Options& options) {
  if (shape.size() != 4)
    return InvalidArgument("the shape must be [batch, tokens, heads, head_dim]");
  if (shape[3] % 2 != 0) return InvalidArgument("head_dim is {}, but must be even", shape[3]);
  RW_RETURN_IF_ERROR(CheckRowWidth(shape[3]));
  RW_ASSIGN_OR_RETURN(const int64_t width,
                      GetIntWithin(options, "rotary_dim", shape[3], 0, shape[3]));
  if (width % 2 != 0) return InvalidArgument("rotary_dim is {}, but must be even", width);
  RW_ASSIGN_OR_RETURN(const int64_t offset, GetIntWithin(options, "offset", 0, 0, kMaxPosition));
  if (offset + shape[1] > kMaxPosition) {
    return InvalidArgument("offset {} and {} tokens pass position {}", offset, shape[1],
                           kMaxPosition);
  }
  RW_ASSIGN_OR_RETURN(const int pairing, options.GetChoice("pairing", {"neighbours", "halves"}));
  RW_ASSIGN_OR_RETURN(const double log_base, ReadLogarithm(options, "base", 10000));
  RW_ASSIGN_OR_RETURN(const double log_alpha, ReadLogarithm(options, "alpha", 1));
  const auto d = static_cast<double>(width);
  return Rotation{offset, shape[1], width / 2, pairing != 0,
                  log_base + (width > 2 ? d / (d - 2) * log_alpha : 0)};
}

StatusOr<Specs> InferRope(const Signature& call) {
  const auto rotated = call.inputs.first(call.op.variant);
  RW_ASSIGN_OR_RETURN(const Rotation r, ReadRotation(rotated[0].shape, call.options));
  for (const Spec& x : rotated) {
    RW_RETURN_IF_ERROR(CheckActivations("an input", x));
    const Ints shared = {0, 1, 3};
    if (x.rank() != 4 || Pick(x.shape, shared) != Pick(rotated[0].shape, shared)) {
      return InvalidArgument("q and k may differ only in their number of heads");
    }
  }
  if (call.inputs.size() > rotated.size()) {
    RW_RETURN_IF_ERROR(CheckTable(call.inputs.back(), r, call.options));
  }
  return Specs(rotated.begin(), rotated.end());
}

// As generation finds them: exact at any position.
Status FindAngles(const Context& context, const Rotation& r, const Tensor& angles) {
  std::vector<uint64_t> turns(r.pairs);
  for (int i = 0; i < r.pairs; ++i) {
    const double frequency = PortableExp(-r.log_base * i / static_cast<double>(r.pairs)) / kTwoPi;
    turns[i] = static_cast<uint64_t>((frequency - std::floor(frequency)) * 0x1p64);
  }
  RW_ASSIGN_OR_RETURN(
      const Tensor frequencies,
      Tensor::FromBytes(angles.device(), {Type::kU64, {r.pairs}}, std::as_bytes(std::span(turns))));
  std::vector<int32_t> positions;
  return ForEachSlice(context, r.tokens, 50.0 * static_cast<double>(r.pairs), 1,
                      [&](kernels::Backend& backend, int64_t first, int count) {
                        positions.resize(count);
                        std::iota(positions.begin(), positions.end(), r.offset + first);
                        backend.RopeAngles(positions, frequencies.data<uint64_t>(),
                                           {angles.data<float>() + first * angles.shape()[1], count,
                                            static_cast<int>(2 * r.pairs)});
                      });
}

Status Rotate(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Rotation r, ReadRotation(call.inputs[0].shape(), call.options));
  const int64_t stride = Rows::Stride(static_cast<int>(2 * r.pairs));
  RW_ASSIGN_OR_RETURN(const Tensor angles, call.context.Allocate({Type::kF32, {r.tokens, stride}}));
  if (call.inputs.size() > call.outputs.size()) {
    const float* radians = call.inputs.back().data<float>() + r.offset * r.pairs;
    RW_RETURN_IF_ERROR(call.context.Run(TurnAngles{radians, angles.data<float>(), r.pairs, stride},
                                        r.tokens * r.pairs, 60));
  } else if (r.pairs > 0) {
    RW_RETURN_IF_ERROR(FindAngles(call.context, r, angles));
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.inputs[i].elements() == 0) continue;
    RW_ASSIGN_OR_RETURN(const Tensor x, Convert(call.context, call.inputs[i], Type::kF32));
    RW_RETURN_IF_ERROR(Produce(call.context, x.spec(), {}, call.outputs[i], [&](const Tensor& y) {
      return call.context.Run(
          RotatePairs{x.data<float>(), y.data<float>(), angles.data<float>(), stride, r.tokens,
                      x.shape()[2], x.shape()[3], r.pairs, r.halves},
          x.elements() / 2, 8);
    }));
  }
  return OkStatus();
}

}  // namespace

void AddRopeOps(OpRows& table) {
  const std::vector<OptionDoc> options = {{"offset", "0"},
                                          {"base", "10000"},
                                          {"alpha", "1"},
                                          {"pairing", "neighbours"},
                                          {"rotary_dim", "head_dim"}};
  table.Add("rope", Family::kModel, "x, freqs (optional)", options,
            "Rotary position embedding of `[batch, tokens, heads, head_dim]`, whose first "
            "token is at `offset`.",
            InferRope, Rotate, 0, 1);
  table.Add("rope_qk", Family::kModel, "q, k, freqs (optional)", options,
            "`rope` of both, which may have different numbers of heads.", InferRope, Rotate, 0, 2);
}

}  // namespace ropewalk::tensor::ops
