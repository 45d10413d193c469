#include "runtime/models/embedding_usage.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "kernels/numeric/math.h"
#include "runtime/formats/embedding_keys.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::models {
namespace {

constexpr int kMaxDenseSize = 16384;

void ReadOutput(ModelSettings& settings, bool encoder, EmbeddingUsage& usage) {
  const int64_t pooling =
      settings.Take(settings.metadata().GetInt(settings.Key(formats::kPoolingKey), 0));
  if (const uint32_t most = encoder ? formats::kGgufPoolRank : formats::kGgufPoolLast;
      pooling < 0 || pooling > most) {
    settings.Fail(InvalidArgument(
        "{} is {}, but must be from 0 to {}{}", settings.Key(formats::kPoolingKey), pooling, most,
        pooling == formats::kGgufPoolRank ? "; only a BERT model can rank" : ""));
  }
  if (settings.Flag(formats::kHeadlessKey, false) || encoder || pooling != 0)
    usage.made_for = ModelJob::kEmbed;
  if (pooling == formats::kGgufPoolMean || (encoder && pooling == 0)) usage.output = Pooling::kMean;
  if (pooling == formats::kGgufPoolFirst) usage.output = Pooling::kFirst;
  if (settings.Flag(formats::kMaxPoolingKey, false)) usage.output = Pooling::kMax;
  if (pooling == formats::kGgufPoolRank || (encoder && settings.HasTensor("cls.output.weight"))) {
    usage.made_for = ModelJob::kRank;
    usage.output = Pooling::kScore;
  }
  usage.sigmoid = encoder && settings.Flag(formats::kSigmoidKey, false);
}

void ReadDenseLayers(ModelSettings& settings, EmbeddingUsage& usage) {
  for (int index = 0; index < formats::kMaxDenseLayers && usage.made_for != ModelJob::kRank;
       ++index) {
    const formats::TensorInfo* matrix =
        settings.checkpoint().Find(formats::DenseName(index) + ".weight");
    if (matrix == nullptr) break;
    if (matrix->columns() != usage.size ||
        std::max(matrix->rows(), matrix->columns()) > kMaxDenseSize) {
      return settings.Fail(
          InvalidArgument("{}: expected {} columns and sizes of at most {}, found shape [{}]",
                          matrix->name, usage.size, kMaxDenseSize, fmt::join(matrix->shape, ", ")));
    }
    usage.dense.push_back({usage.size, static_cast<int>(matrix->rows()),
                           settings.Flag(formats::DenseTanhKey(index), false)});
    usage.size = usage.dense.back().outputs;
  }
}

double HostSigmoid(double x) { return 1 / (1 + PortableExp(-std::clamp(x, -100.0, 100.0))); }

}  // namespace

void ApplyTanh(std::span<float> values) {
  for (float& value : values) value = static_cast<float>(2 * HostSigmoid(2.0 * value) - 1);
}

std::vector<float> DenseLayer::Apply(const std::vector<float>& vector) const {
  std::vector<float> sums = bias;
  for (int input = 0; input < inputs; ++input) {
    const float value = vector[input];
    const float* row = &weights[int64_t{input} * outputs];
    for (int output = 0; output < outputs; ++output) sums[output] += value * row[output];
  }
  if (tanh) ApplyTanh(sums);
  return sums;
}

EmbeddingUsage EmbeddingUsage::Read(ModelSettings& settings, bool encoder) {
  const formats::Metadata& metadata = settings.metadata();
  const auto count = [&](std::string_view name, int least, int most, int fallback) {
    const int64_t value = settings.Take(metadata.GetInt(settings.Key(name), fallback));
    return static_cast<int>(std::clamp<int64_t>(value, least, most));
  };
  EmbeddingUsage usage;
  ReadOutput(settings, encoder, usage);
  usage.size = count("embedding_length", 0, INT_MAX, 0);
  ReadDenseLayers(settings, usage);
  usage.dimensions = count(formats::kDimensionsKey, 0, usage.size, 0);
  usage.normalize = settings.Flag(formats::kNormalizeKey, true);
  usage.max_input_tokens = count(formats::kMaxInputKey, 1, INT_MAX, INT_MAX);
  if (settings.choices().max_context > 0) usage.max_input_tokens = INT_MAX;
  usage.refusal = settings.Take(metadata.GetString(settings.Key(formats::kNoEmbeddingsKey), ""));
  if (settings.Has(formats::kPromptsKey)) {
    const auto* prompts = settings.Take(metadata.GetStrings(settings.Key(formats::kPromptsKey)));
    if (prompts != nullptr) usage.prompts = *prompts;
  }
  return usage;
}

float EmbeddingUsage::Score(float logit) const {
  return sigmoid ? static_cast<float>(HostSigmoid(logit)) : logit;
}

void EmbeddingUsage::LoadWeights(nn::WeightStore& store) {
  for (int index = 0; index < std::ssize(dense); ++index) {
    DenseLayer& layer = dense[index];
    const std::vector<float> stored =
        store.ReadValues(formats::DenseName(index) + ".weight", {layer.outputs, layer.inputs});
    layer.weights.resize(stored.size());
    for (size_t i = 0; i < stored.size(); ++i) {
      layer.weights[i % layer.inputs * layer.outputs + i / layer.inputs] = stored[i];
    }
    const std::string bias = formats::DenseName(index) + ".bias";
    if (store.Has(bias)) layer.bias = store.ReadValues(bias, {layer.outputs});
    layer.bias.resize(layer.outputs);
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(stored, finite) || !std::ranges::all_of(layer.bias, finite)) {
      store.Fail(InvalidArgument("{} has a weight that is not finite", formats::DenseName(index)));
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

}  // namespace ropewalk::models
