// TOSA 1.0's RESCALE.
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/ops/tensor/range_kernels.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

// multiplier / 2^shift, as `rescale` takes them.
struct FixedPointScale {
  int32_t multiplier = 0;
  int32_t shift = 0;
};

// The nearest one whose multiplier is below 2^bits: 31 for s32 values, and 15 for 48-bit ones.
// Refuses a scale that is not positive, or that would need a shift below 2.
StatusOr<FixedPointScale> FindFixedPointScale(double scale, int bits) {
  if (!(scale > 0) || std::isinf(scale)) {
    return InvalidArgument("the scale is {}, but must be positive and finite", scale);
  }
  int exponent = 0;
  // Halves go to even.
  int64_t multiplier = std::llrint(std::ldexp(std::frexp(scale, &exponent), bits));
  int shift = bits - exponent;
  if (multiplier == int64_t{1} << bits) {
    multiplier /= 2;
    --shift;
  }
  if (shift < 2) {
    return InvalidArgument(
        "the scale {} needs a shift of {}, and the least is 2; it must be below 2^{}", scale, shift,
        bits - 2);
  }
  multiplier >>= std::clamp(shift - 62, 0, 62);
  return FixedPointScale{static_cast<int32_t>(multiplier), std::min(shift, 62)};
}

struct Rescaling {
  Type type = Type::kS8;
  std::vector<FixedPointScale> scales;  // one, or one for each channel
  int64_t input_zero_point = 0, output_zero_point = 0;
  bool double_rounding = false;
};

int64_t Lowest(Type type) { return IsUnsigned(type) ? 0 : -(int64_t{1} << (8 * SizeOf(type) - 1)); }
int64_t Highest(Type type) { return Lowest(type) + (int64_t{1} << (8 * SizeOf(type))) - 1; }

StatusOr<int64_t> ReadZeroPoint(const Options& options, std::string_view name, Type type) {
  if (SizeOf(type) == 1) return GetIntWithin(options, name, 0, Lowest(type), Highest(type));
  RW_ASSIGN_OR_RETURN(const int64_t value, options.GetInt(name, 0));
  if (value == 0 || (type == Type::kU16 && value == 32768)) return value;
  return InvalidArgument("{} is {}, but for {} it must be 0{}", name, value, Name(type),
                         type == Type::kU16 ? " or 32768" : "");
}

// A number, or a list with one for each channel.
StatusOr<std::span<const Value>> ReadPerChannel(const Options& options, std::string_view name,
                                                const Shape& shape) {
  const Value* value = options.Find(name);
  if (value == nullptr) return InvalidArgument("give either scale, or multiplier and shift");
  const auto* list = value->As<Value::List>();
  if (list == nullptr) return std::span(value, 1);
  if (!shape.empty() && std::ssize(*list) == shape.back()) return std::span(*list);
  return InvalidArgument(
      "{} has {} values, but a list must have one for each place on the last axis", name,
      list->size());
}

StatusOr<std::vector<FixedPointScale>> ReadScales(const Options& options, const Spec& x) {
  const int bits = x.type == Type::kS64 ? 15 : 31;
  std::vector<FixedPointScale> scales;
  if (options.Has("scale")) {
    if (options.Has("multiplier") || options.Has("shift")) {
      return InvalidArgument("give either scale, or multiplier and shift");
    }
    RW_ASSIGN_OR_RETURN(const auto values, ReadPerChannel(options, "scale", x.shape));
    for (const Value& value : values) {
      RW_ASSIGN_OR_RETURN(const double scale, Options({{"scale", value}}).GetFloat("scale"));
      RW_ASSIGN_OR_RETURN(scales.emplace_back(), FindFixedPointScale(scale, bits));
    }
    return scales;
  }
  RW_ASSIGN_OR_RETURN(const auto multipliers, ReadPerChannel(options, "multiplier", x.shape));
  RW_ASSIGN_OR_RETURN(const auto shifts, ReadPerChannel(options, "shift", x.shape));
  for (size_t i = 0; i < (multipliers.size() == 1 ? shifts : multipliers).size(); ++i) {
    const Options own = {{"multiplier", multipliers[i % multipliers.size()]},
                         {"shift", shifts[i % shifts.size()]}};
    RW_ASSIGN_OR_RETURN(const int64_t multiplier,
                        GetIntWithin(own, "multiplier", 0, 0, (int64_t{1} << bits) - 1));
    RW_ASSIGN_OR_RETURN(const int64_t shift, GetIntWithin(own, "shift", 0, 2, 62));
    scales.push_back({static_cast<int32_t>(multiplier), static_cast<int32_t>(shift)});
  }
  return scales;
}

StatusOr<Rescaling> ReadRescaling(const Spec& x, const Options& options) {
  const auto is_narrow = [](Type type) { return IsInteger(type) && SizeOf(type) <= 2; };
  if (!is_narrow(x.type) && x.type != Type::kS32 && x.type != Type::kS64) {
    return InvalidArgument("the input must be u8, u16, s8, s16, s32 or s64");
  }
  Rescaling r;
  RW_ASSIGN_OR_RETURN(r.type, options.GetType("type", Type::kS8));
  if (!is_narrow(r.type) && r.type != Type::kS32) {
    return InvalidArgument("type is {}, but must be u8, u16, s8, s16 or s32", Name(r.type));
  }
  RW_ASSIGN_OR_RETURN(r.scales, ReadScales(options, x));
  RW_ASSIGN_OR_RETURN(r.input_zero_point, ReadZeroPoint(options, "input_zero_point", x.type));
  RW_ASSIGN_OR_RETURN(r.output_zero_point, ReadZeroPoint(options, "output_zero_point", r.type));
  RW_ASSIGN_OR_RETURN(const int rounding, options.GetChoice("rounding", {"single", "double"}));
  r.double_rounding = rounding != 0;
  if (r.double_rounding && x.type == Type::kS64) {
    return InvalidArgument("rounding is double, which TOSA does not have for 48-bit values");
  }
  return r;
}

StatusOr<Specs> InferRescale(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Rescaling r, ReadRescaling(call.inputs[0], call.options));
  return Specs{{r.type, call.inputs[0].shape}};
}

Status EvaluateRescale(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Rescaling r, ReadRescaling(call.inputs[0].spec(), call.options));
  const bool wide = call.inputs[0].type() == Type::kS64;
  RW_ASSIGN_OR_RETURN(const Tensor x,
                      Convert(call.context, call.inputs[0], wide ? Type::kS64 : Type::kS32));
  const int64_t channels = std::ssize(r.scales);
  Tensor table;
  if (channels > 1) {
    RW_ASSIGN_OR_RETURN(table, Tensor::FromBytes(x.device(), {Type::kS32, {channels, 2}},
                                                 std::as_bytes(std::span(r.scales))));
  }
  return call.context.Run(Rescale{.from = x.data(),
                                  .to = call.outputs[0].data(),
                                  .per_channel = table.data<int32_t>(),
                                  .channels = channels,
                                  .multiplier = r.scales[0].multiplier,
                                  .shift = r.scales[0].shift,
                                  .input_zero_point = static_cast<int32_t>(r.input_zero_point),
                                  .output_zero_point = static_cast<int32_t>(r.output_zero_point),
                                  .lowest = static_cast<int32_t>(Lowest(r.type)),
                                  .highest = static_cast<int32_t>(Highest(r.type)),
                                  .result_bytes = SizeOf(r.type),
                                  .wide = wide,
                                  .double_rounding = r.double_rounding},
                          x.elements(), 3);
}

}  // namespace

void AddRescaleOp(OpRows& table) {
  table.Add("rescale", Family::kModel, "tensor",
            {{"type", "s8"},
             {"scale", "none"},
             {"multiplier", "from scale"},
             {"shift", "from scale"},
             {"input_zero_point", "0"},
             {"output_zero_point", "0"},
             {"rounding", "single"}},
            "TOSA's RESCALE: integers times `multiplier / 2^shift`, with halves rounded up, "
            "clamped to `type`.",
            InferRescale, EvaluateRescale);
}

}  // namespace ropewalk::tensor::ops
