#include "runtime/tensor/devices/device_set.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/discovery/devices.h"
#include "runtime/check/rig.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/table.h"

namespace ropewalk::tensor::devices {
namespace {

constexpr int64_t kProbeQuota = 64 << 20;

struct ProbeInput {
  enum Values {
    kNormal,    // integers are spread over a byte's range
    kIndices,   // from 0 to 4
    kDominant,  // square, with a large and real diagonal
  };

  Type type;
  Shape shape;
  Values values = kNormal;
  std::optional<DType> blocks;  // it is quantized so
};

struct OpProbe {
  std::string_view op;
  std::vector<ProbeInput> inputs;
  Options options;
  double tolerance = 1e-4;
  bool signs_are_free = false;
};

std::vector<OpProbe> BasicProbes() {
  using enum Type;
  const ProbeInput matrix = {kF32, {5, 70}};
  const ProbeInput places = {kS32, {9, 1}, ProbeInput::kIndices};
  return {
      {"tanh", {matrix}},
      {"multiply", {{kC64, {5, 70}}, {kF16, {70}}}},
      {"add", {{kS64, {5, 70}}, {kS8, {5, 1}}}, {}, 0},
      {"sum", {{kF64, {5, 700}}}, {{"axes", Ints{1}}}},
      {"transpose", {matrix}, {}, 0},
      {"gather", {matrix, places}, {}, 0},
      {"indexed_add", {matrix, places, {kF32, {9, 70}}}},
      {"argsort", {{kF32, {700}}}, {}, 0},
      {"random_normal", {}, {{"shape", Ints{300}}, {"seed", 1}}},
  };
}

std::vector<OpProbe> NamedProbes() {
  using enum Type;
  const ProbeInput rows = {kF32, {3, 256}};
  const ProbeInput row = {kF32, {256}};
  const ProbeInput heads = {kF32, {1, 3, 2, 16}};
  const ProbeInput ids = {kS32, {3}, ProbeInput::kIndices};
  std::vector<OpProbe> probes = {
      {"conv", {{kF32, {1, 2, 9, 9}}, {kF32, {3, 2, 3, 3}}}},
      {"linear", {rows, {kF32, {5, 256}}}},
      {"matmul", {{kS8, {2, 17, 70}}, {kS8, {2, 70, 9}}}, {{"a_zero_point", 3}}, 0},
      {"matmul", {{kS16, {2, 5, 40}}, {kS16, {2, 40, 9}}}, {}, 0},
      {"matmul", {{kF16, {2, 5, 40}}, {kF16, {2, 40, 9}}}},
      {"layer_norm", {rows, row, row}},
      {"rms_norm", {rows, row}},
      {"softmax", {rows}},
      {"softmax", {{kF64, {3, 70}}}},
      {"rope", {heads}, {{"offset", 1000}}},
      {"rope_qk", {heads, heads, {kF32, {3, 8}}}},
      {"attention", {heads, {kF32, {1, 40, 1, 16}}, {kF32, {1, 40, 1, 16}}}},
      {"rescale", {{kS32, {70}}}, {{"scale", 0.3}}, 0},
  };
  for (const Type type : {kBF16, kF16, kF32, kF64, kC64, kC128, kS32, kS64}) {
    const double tolerance = IsInteger(type) ? 0 : SizeOf(type) == 2 ? 2e-2 : 1e-4;
    for (const int axis : {0, 1}) {
      probes.push_back({"dot",
                        {{type, axis == 0 ? Shape{7, 19} : Shape{19, 7}}, {type, {7, 5}}},
                        {{"contract_axes1", Ints{axis}}, {"contract_axes2", Ints{0}}},
                        tolerance});
    }
  }
  for (const Type type : {kF64, kC128}) {
    const ProbeInput square = {type, {6, 6}, ProbeInput::kDominant};
    probes.push_back({"cholesky", {square}});
    probes.push_back({"lu", {square}});
    probes.push_back({"qr", {square}, {}, 1e-4, /*signs_are_free=*/true});
    probes.push_back({"eigh", {square}, {}, 1e-4, /*signs_are_free=*/true});
    probes.push_back({"triangular_solve", {square, {type, {6, 2}}}});
  }
  for (const Type type : {kC64, kC128}) {
    for (const char* op : {"fft", "ifft"}) probes.push_back({op, {{type, {2, 30}}}});
  }
  for (const DTypeInfo& info : WritableDTypes()) {
    if (!IsQuantized(info.type)) continue;
    const ProbeInput weight = {kU8, {5, 256}, ProbeInput::kNormal, info.type};
    probes.push_back({"quantized_matmul", {rows, weight}});
    probes.push_back({"embedding", {ids, weight}});
    probes.push_back({"dequantize", {weight}});
  }
  return probes;
}

StatusOr<Tensor> MakeInput(const Context& cpu, const ProbeInput& input, check::Random& random) {
  const Shape& shape = input.shape;
  if (input.blocks) {
    const DTypeInfo& info = Info(*input.blocks);
    return Tensor::FromBytes(cpu.device(),
                             {Type::kU8, {shape[0], shape[1] / info.block_size, info.block_bytes}},
                             check::RandomWeights(random, info.type, shape[0], shape[1]));
  }
  const int parts = IsComplex(input.type) ? 2 : 1;
  std::vector<float> values =
      check::Normal(random, ElementCount(shape) * parts, IsInteger(input.type) ? 40 : 1);
  if (input.values == ProbeInput::kIndices) {
    for (float& value : values) value = static_cast<float>(check::Between(random, 0, 4));
  }
  for (int64_t i = 0; input.values == ProbeInput::kDominant && i < shape[0]; ++i) {
    float* diagonal = &values[i * (shape[0] + 1) * parts];
    std::fill_n(diagonal, parts, 0);
    *diagonal = static_cast<float>(20 + 10 * i);
  }
  RW_ASSIGN_OR_RETURN(const Tensor floats,
                      Tensor::FromBytes(cpu.device(), {parts == 2 ? Type::kC64 : Type::kF32, shape},
                                        std::as_bytes(std::span(values))));
  return Convert(cpu, floats, input.type);
}

// All outputs' real and imaginary parts, or their magnitudes.
StatusOr<std::vector<double>> RunProbe(const Context& context, const Context& cpu,
                                       const OpProbe& probe) {
  check::Random random(1);
  Tensors inputs;
  for (const ProbeInput& input : probe.inputs) {
    RW_ASSIGN_OR_RETURN(inputs.emplace_back(), MakeInput(cpu, input, random));
  }
  RW_ASSIGN_OR_RETURN(const Op* op, ops::FindOp(probe.op));
  RW_ASSIGN_OR_RETURN(const Tensors outputs, Apply(context, *op, inputs, probe.options));
  std::vector<double> values;
  for (const Tensor& output : outputs) {
    RW_ASSIGN_OR_RETURN(Tensor result, output.To(cpu.device()));
    if (probe.signs_are_free) {
      RW_ASSIGN_OR_RETURN(result, ops::Apply(cpu, "abs", {result}));
    }
    RW_ASSIGN_OR_RETURN(result, Convert(cpu, result, Type::kC128));
    const double* first = result.data<double>();
    values.insert(values.end(), first, first + 2 * result.elements());
  }
  return values;
}

std::string NameOf(const OpProbe& probe) {
  std::string inputs;
  for (const ProbeInput& input : probe.inputs) {
    inputs += fmt::format("{}{}{}", inputs.empty() ? "" : ", ",
                          input.blocks ? Info(*input.blocks).name : Name(input.type),
                          ToString(input.shape));
  }
  return fmt::format("{}({})", probe.op, inputs);
}

}  // namespace

StatusOr<std::vector<check::Finding>> CheckOps(int gpu, std::optional<std::string_view> op) {
  std::vector<OpProbe> probes =
      !op || op == kernels::kBasicOps ? BasicProbes() : std::vector<OpProbe>();
  for (OpProbe& probe : NamedProbes()) {
    if (!op || op == probe.op) probes.push_back(std::move(probe));
  }
  RW_ASSIGN_OR_RETURN(
      const auto device,
      kernels::discovery::OpenGpu({.index = gpu, .graphs = false, .quota_bytes = kProbeQuota}));
  const auto reference = MakeCpuDevice(/*threads=*/1, kProbeQuota);
  const Context cpu(*reference);
  std::vector<check::Finding> findings;
  for (const OpProbe& probe : probes) {
    RW_ASSIGN_OR_RETURN(const std::vector<double> expected, RunProbe(cpu, cpu, probe));
    const StatusOr<std::vector<double>> found = RunProbe(Context(*device), cpu, probe);
    findings.push_back(found.ok() ? check::Compare(NameOf(probe), *found, expected, probe.tolerance)
                                  : check::Finding{NameOf(probe), found.status()});
    if (!found.ok() && !device->Wait().ok()) break;
  }
  return findings;
}

}  // namespace ropewalk::tensor::devices
