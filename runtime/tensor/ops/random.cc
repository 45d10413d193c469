#include "kernels/ops/tensor/random.h"

#include <cmath>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

enum Distribution : uint8_t { kUniform, kNormal };

constexpr std::string_view kParameters[2][2] = {{"min", "max"}, {"mu", "sigma"}};

StatusOr<__int128> GetWhole(const Options& options, std::string_view name, int64_t fallback) {
  const Value* value = options.Find(name);
  if (value != nullptr && value->As<uint64_t>() != nullptr) return *value->As<uint64_t>();
  RW_ASSIGN_OR_RETURN(const int64_t number, options.GetInt(name, fallback));
  return number;
}

Status SetIntegerRange(const Options& options, RandomKernel& kernel) {
  RW_ASSIGN_OR_RETURN(const __int128 min, GetWhole(options, "min", 0));
  RW_ASSIGN_OR_RETURN(const __int128 max, GetWhole(options, "max", 1));
  const __int128 values = static_cast<__int128>(1) << (8 * SizeOf(kernel.type));
  const __int128 lowest = IsSigned(kernel.type) ? -values / 2 : 0;
  if (min >= max || min < lowest || max > lowest + values) {
    return InvalidArgument("min {} and max {} leave no range within {}", min, max,
                           Name(kernel.type));
  }
  kernel.lowest = static_cast<uint64_t>(min);
  kernel.span = static_cast<uint64_t>(max - min);
  return OkStatus();
}

double Rounded(Type type, double value) {
  return VisitType(type, [&](auto element) -> double {
    if constexpr (Real<typename decltype(element)::Wide>) return RoundedTo(element, value);
    return value;
  });
}

// Everything but the output.
StatusOr<RandomKernel> Plan(const Op& op, const Options& options, Type type) {
  RandomKernel kernel = {.type = IsComplex(type) ? ToReal(type) : type,
                         .normal = op.variant == kNormal};
  RW_ASSIGN_OR_RETURN(kernel.seed, GetWhole(options, "seed", 0));
  if (IsInteger(type)) {
    RW_RETURN_IF_ERROR(SetIntegerRange(options, kernel));
    return kernel;
  }
  RW_ASSIGN_OR_RETURN(kernel.first, options.GetFloat(kParameters[op.variant][0], 0));
  RW_ASSIGN_OR_RETURN(kernel.second, options.GetFloat(kParameters[op.variant][1], 1));
  if (!kernel.normal) {
    kernel.first = Rounded(kernel.type, kernel.first);
    kernel.second = Rounded(kernel.type, kernel.second);
  }
  const bool finite = std::isfinite(kernel.first) && std::isfinite(kernel.second);
  if (finite && (kernel.normal ? kernel.second >= 0 : kernel.first < kernel.second)) return kernel;
  if (kernel.normal) {
    return InvalidArgument("mu {} and sigma {} must be finite, and sigma not negative",
                           kernel.first, kernel.second);
  }
  return InvalidArgument("as {}, min {} and max {} must be finite and in order", Name(kernel.type),
                         kernel.first, kernel.second);
}

StatusOr<Specs> InferRandom(const Signature& call) {
  RW_ASSIGN_OR_RETURN(Shape shape, call.options.GetInts("shape"));
  RW_ASSIGN_OR_RETURN(const Type type, call.options.GetType("type", Type::kF32));
  if (call.op.variant == kNormal && IsInteger(type)) {
    return InvalidArgument("it gives floats or complex numbers, not {}", Name(type));
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::string_view name = kParameters[call.op.variant][i];
    RW_RETURN_IF_ERROR(RequireScalar(call.inputs[i], name));
    if (call.options.Has(name)) return InvalidArgument("{} is both an input and an option", name);
    if (IsComplex(call.inputs[i].type) || (IsInteger(type) && !IsInteger(call.inputs[i].type))) {
      return InvalidArgument("{} cannot be {} for a result of {}", name, Name(call.inputs[i].type),
                             Name(type));
    }
  }
  RW_RETURN_IF_ERROR(call.inputs.empty() ? Plan(call.op, call.options, type).status()
                                         : GetWhole(call.options, "seed", 0).status());
  return One(type, std::move(shape));
}

StatusOr<Value> ReadScalar(const Tensor& scalar) {
  Slot slot = {};
  auto* bytes = reinterpret_cast<std::byte*>(&slot);
  RW_RETURN_IF_ERROR(scalar.Read({bytes, static_cast<size_t>(scalar.bytes())}));
  return VisitType(scalar.type(), [&](auto element) {
    typename decltype(element)::Stored stored;
    std::memcpy(static_cast<void*>(&stored), bytes, sizeof(stored));
    if constexpr (Ordered<typename decltype(element)::Wide>) return Value(element.Widen(stored));
    return Value();
  });
}

Status EvaluateRandom(const Call& call) {
  const Tensor& output = call.outputs[0];
  Options options = call.options;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    RW_ASSIGN_OR_RETURN(Value value, ReadScalar(call.inputs[i]));
    options.Set(std::string(kParameters[call.op.variant][i]), std::move(value));
  }
  RW_ASSIGN_OR_RETURN(RandomKernel kernel, Plan(call.op, options, output.type()));
  kernel.output = output.data();
  return call.context.Run(kernel, output.bytes() / SizeOf(kernel.type), kernel.normal ? 120 : 30);
}

}  // namespace

void AddRandomOps(OpRows& table) {
  table.Add("random_uniform", Family::kCreate, "optionally min, max",
            {{"shape"}, {"type", "f32"}, {"seed", "0"}, {"min", "0"}, {"max", "1"}},
            "Numbers from `min` up to, but not including, `max`. The bounds are scalar inputs "
            "or options.",
            InferRandom, EvaluateRandom, 0, kUniform);
  table.Add("random_normal", Family::kCreate, "optionally mu, sigma",
            {{"shape"}, {"type", "f32"}, {"seed", "0"}, {"mu", "0"}, {"sigma", "1"}},
            "Normal numbers of mean `mu` and deviation `sigma`, which are scalar inputs or "
            "options. Not integers.",
            InferRandom, EvaluateRandom, 0, kNormal);
}

}  // namespace ropewalk::tensor::ops
