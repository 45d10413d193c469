#include "runtime/nn/embedding_usage.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "kernels/math.h"
#include "runtime/formats/embedding_keys.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {
namespace {

constexpr int kMaxDenseSize = 16384;

Status ReadOutput(const Checkpoint& checkpoint, const std::string& architecture,
                  EmbeddingUsage& usage) {
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", architecture, name); };
  const Metadata& metadata = checkpoint.metadata();
  const bool encoder = architecture == kEncoderArchitecture;
  RW_ASSIGN_OR_RETURN(const int64_t pooling, metadata.GetInt(key(kPoolingKey), 0));
  if (const uint32_t most = encoder ? kGgufPoolRank : kGgufPoolLast;
      pooling < 0 || pooling > most) {
    return InvalidArgument("{} is {}, but must be from 0 to {}{}", key(kPoolingKey), pooling, most,
                           pooling == kGgufPoolRank ? "; only a BERT model can rank" : "");
  }
  RW_ASSIGN_OR_RETURN(const bool maximum, metadata.GetBool(key(kMaxPoolingKey), false));
  RW_ASSIGN_OR_RETURN(const bool headless, metadata.GetBool(key(kHeadlessKey), false));
  if (encoder || headless || pooling != 0) usage.made_for = ModelJob::kEmbed;
  if (pooling == kGgufPoolMean || (encoder && pooling == 0)) usage.output = EncoderOutput::kMean;
  if (pooling == kGgufPoolFirst) usage.output = EncoderOutput::kFirst;
  if (maximum) usage.output = EncoderOutput::kMax;
  if (pooling == kGgufPoolRank || (encoder && checkpoint.Find("cls.output.weight") != nullptr)) {
    usage.made_for = ModelJob::kRank;
    usage.output = EncoderOutput::kScore;
  }
  return OkStatus();
}

Status ReadDenseLayers(const Checkpoint& checkpoint, const std::string& architecture,
                       EmbeddingUsage& usage) {
  for (int index = 0; index < kMaxDenseLayers && usage.made_for != ModelJob::kRank; ++index) {
    const TensorInfo* matrix = checkpoint.Find(DenseName(index) + ".weight");
    if (matrix == nullptr) break;
    if (matrix->columns() != usage.size ||
        std::max(matrix->rows(), matrix->columns()) > kMaxDenseSize) {
      return InvalidArgument("{}: expected {} columns and sizes of at most {}, found shape [{}]",
                             matrix->name, usage.size, kMaxDenseSize,
                             fmt::join(matrix->shape, ", "));
    }
    RW_ASSIGN_OR_RETURN(const bool tanh, checkpoint.metadata().GetBool(
                                             architecture + "." + DenseTanhKey(index), false));
    usage.dense.push_back({usage.size, static_cast<int>(matrix->rows()), tanh});
    usage.size = usage.dense.back().outputs;
  }
  return OkStatus();
}

}  // namespace

std::vector<float> DenseLayer::Apply(const std::vector<float>& vector) const {
  std::vector<float> sums = bias;
  for (int input = 0; input < inputs; ++input) {
    const float value = vector[input];
    const float* row = &weights[int64_t{input} * outputs];
    for (int output = 0; output < outputs; ++output) sums[output] += value * row[output];
  }
  if (!tanh) return sums;
  for (float& sum : sums) {
    sum = static_cast<float>(2 / (1 + PortableExp(-2 * std::clamp<double>(sum, -50, 50))) - 1);
  }
  return sums;
}

StatusOr<EmbeddingUsage> EmbeddingUsage::Read(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  RW_ASSIGN_OR_RETURN(const std::string architecture, metadata.GetString("general.architecture"));
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", architecture, name); };
  const auto count = [&](std::string_view name, int fallback) -> StatusOr<int> {
    RW_ASSIGN_OR_RETURN(const int64_t value, metadata.GetInt(key(name), fallback));
    return static_cast<int>(std::clamp<int64_t>(value, 0, INT_MAX));
  };
  EmbeddingUsage usage;
  RW_RETURN_IF_ERROR(ReadOutput(checkpoint, architecture, usage));
  RW_ASSIGN_OR_RETURN(usage.size, count("embedding_length", 0));
  RW_RETURN_IF_ERROR(ReadDenseLayers(checkpoint, architecture, usage));
  RW_ASSIGN_OR_RETURN(usage.dimensions, count(kDimensionsKey, 0));
  usage.dimensions = std::min(usage.dimensions, usage.size);
  RW_ASSIGN_OR_RETURN(usage.normalize, metadata.GetBool(key(kNormalizeKey), true));
  RW_ASSIGN_OR_RETURN(usage.max_input_tokens, count(kMaxInputKey, INT_MAX));
  usage.max_input_tokens = std::max(usage.max_input_tokens, 1);
  RW_ASSIGN_OR_RETURN(usage.refusal, metadata.GetString(key(kNoEmbeddingsKey), ""));
  if (metadata.Find(key(kPromptsKey)) != nullptr) {
    RW_ASSIGN_OR_RETURN(const auto* prompts, metadata.GetStrings(key(kPromptsKey)));
    usage.prompts = *prompts;
  }
  return usage;
}

void EmbeddingUsage::LoadWeights(WeightStore& store) {
  for (int index = 0; index < std::ssize(dense); ++index) {
    DenseLayer& layer = dense[index];
    const std::vector<float> stored =
        store.ReadValues(DenseName(index) + ".weight", {layer.outputs, layer.inputs});
    layer.weights.resize(stored.size());
    for (size_t i = 0; i < stored.size(); ++i) {
      layer.weights[i % layer.inputs * layer.outputs + i / layer.inputs] = stored[i];
    }
    const std::string bias = DenseName(index) + ".bias";
    if (store.Has(bias)) layer.bias = store.ReadValues(bias, {layer.outputs});
    layer.bias.resize(layer.outputs);
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(stored, finite) || !std::ranges::all_of(layer.bias, finite)) {
      store.Fail(InvalidArgument("{} has a weight that is not finite", DenseName(index)));
    }
  }
}

std::string_view EmbeddingUsage::PromptFor(std::string_view text) const {
  const auto starts_it = [text](const std::string& prompt) { return text.starts_with(prompt); };
  if (prompts.empty() || std::ranges::any_of(prompts, starts_it)) return "";
  return prompts.front();
}

int64_t EmbeddingUsage::WeightBytes() const {
  int64_t values = 0;
  for (const DenseLayer& layer : dense) values += (layer.inputs + int64_t{1}) * layer.outputs;
  return values * int64_t{sizeof(float)};
}

std::string EmbeddingUsage::Describe() const {
  std::string text = fmt::format("{} {}", static_cast<int>(output), normalize);
  for (const DenseLayer& layer : dense) text += layer.tanh ? " tanh" : " linear";
  if (dimensions > 0) text += fmt::format(" first {}", dimensions);
  if (!prompts.empty()) text += fmt::format(" {}", prompts);
  return text;
}

}  // namespace ropewalk
