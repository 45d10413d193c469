// What a model's files say about its use for embeddings or scores, be it an encoder or a decoder.
#pragma once

#include <climits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/models/settings.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::models {

// What is made of an input's hidden states. kScore is one value, from a cross-encoder's head.
enum class Pooling { kMean, kFirst, kLast, kMax, kScore };

enum class ModelJob { kGenerate, kEmbed, kRank };

// On the host, with the same bits on every machine.
void ApplyTanh(std::span<float> values);

// A layer between the pooling and the normalizing. It runs on the host, once for each input.
struct DenseLayer {
  int inputs = 0;
  int outputs = 0;
  bool tanh = false;
  std::vector<float> weights;  // [inputs, outputs]
  std::vector<float> bias;

  std::vector<float> Apply(const std::vector<float>& vector) const;
};

struct EmbeddingUsage {
  ModelJob made_for = ModelJob::kGenerate;
  Pooling output = Pooling::kLast;
  std::vector<DenseLayer> dense;
  int size = 0;        // of a vector, after those
  int dimensions = 0;  // that are kept unless a request says; 0 for all
  bool normalize = true;
  bool sigmoid = false;  // of a score
  int max_input_tokens = INT_MAX;
  std::vector<std::string> prompts;
  std::string refusal;  // unless empty, why there are no embeddings

  // Leaves the layers' weights empty.
  static EmbeddingUsage Read(ModelSettings& settings, bool encoder);
  // Errors are left in the store.
  void LoadWeights(nn::WeightStore& store);

  float Score(float logit) const;
  // What goes before this text.
  std::string_view PromptFor(std::string_view text) const;
  int64_t WeightBytes() const;
  // The settings that change a result, for the fingerprint.
  std::string Describe() const;
};

}  // namespace ropewalk::models
