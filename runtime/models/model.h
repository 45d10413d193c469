// All that the engine and the server see of a model, whatever its family.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "base/status.h"
#include "runtime/formats/hf_checkpoint.h"
#include "runtime/models/embedding_usage.h"
#include "runtime/models/settings.h"
#include "runtime/nn/pass.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::models {

// A network on a device. It keeps no state: what a sequence remembers is in the step's KV cache.
class Model {
 public:
  virtual ~Model() = default;

  // Returns the final hidden state of each of the step's output rows, in the workspace.
  virtual Rows Forward(nn::Pass pass) const = 0;
  // Only for a model whose config predicts. After Forward, the same step with each token replaced
  // by the next gives hidden states whose logits are those of the token after that. A step of one
  // row for each of those states then goes on from them, in the same way.
  virtual Rows Predict(nn::Pass /*pass*/) const { return {}; }
  // For some of the states that `pass` gave. Apart from Forward, because the logits of a whole
  // batch could be too large to hold.
  virtual void Logits(const nn::Pass& pass, Rows hidden, Rows logits) const = 0;
};

struct ModelConfig {
  std::string architecture;
  // For the fingerprint: every setting that changes a result, unless the weights' shapes tell it.
  std::string description;
  int width = 0;
  int vocab_size = 0;
  int logit_width = vocab_size;  // a ranker's one logit is its score
  int context = 0;               // that the model was trained for, or that RoPE scaling gives it
  // If not, a sequence is one run in one step, and its pages hold nothing of use afterwards.
  bool causal = true;
  bool can_shift = false;
  bool headless = false;  // it has no output matrix, and so does not generate
  bool predicts = false;  // a prediction head was asked for, and there is one
  EmbeddingUsage embedding;
  // Constructs the layers, and leaves errors in the store. It runs once to plan and once to load.
  std::function<std::unique_ptr<Model>(const nn::WeightScope& root)> build;
  nn::Needs needs;

  kernels::ScratchLimits scratch_limits(int rows, int logit_rows) const {
    return needs.scratch_limits(rows, logit_rows, logit_width);
  }
};

// Reads no weights. Refuses, by name, an architecture or a setting that is not supported.
StatusOr<ModelConfig> ReadModelConfig(const formats::Checkpoint& checkpoint,
                                      const ModelChoices& choices = {});
// Succeeds even if the model's other settings are wrong.
StatusOr<ModelJob> ReadModelJob(const formats::Checkpoint& checkpoint);

StatusOr<std::unique_ptr<Model>> LoadModel(const ModelConfig& config, nn::WeightStore& store);

// Opens a model's files. A folder needs its family to be read as GGUF.

// Opens a GGUF file (any part of a split one) or a Hugging Face folder.
StatusOr<std::unique_ptr<formats::Checkpoint>> OpenCheckpoint(const std::filesystem::path& path);

// A config.json may speak of a prediction head that was not saved, so the caller says if one was.
StatusOr<formats::HfModel> ReadHfModel(const std::filesystem::path& folder,
                                       bool has_prediction_head = false);

}  // namespace ropewalk::models
