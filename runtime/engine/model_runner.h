// A model on its device, with its buffers and its KV pool. It turns a batch into a forward pass.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/engine/batch.h"
#include "runtime/engine/engine.h"
#include "runtime/models/model.h"

namespace ropewalk::engine {

struct LoadedWeights {
  uint64_t hash = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
  std::map<std::string, Matrix> matrices;
  std::shared_ptr<const models::EmbeddingUsage> embedding;
};

class ModelRunner {
 public:
  // Allocates nothing, so that memory can be planned first.
  ModelRunner(kernels::Backend& backend, models::ModelConfig config, const EngineOptions& options);

  int64_t BufferBytes() const { return workspace_.bytes() + LogitBytes(); }
  kernels::ScratchLimits scratch_limits() const {
    return config_.scratch_limits(rows_, logits_.count);
  }
  Status LoadWeights(const formats::Checkpoint& checkpoint, const std::function<bool()>& abandon);
  Status AllocateBuffers(int kv_pages);

  kernels::Backend& backend() { return backend_; }
  const models::ModelConfig& config() const { return config_; }
  const LoadedWeights& weights() const { return weights_; }
  const KvLayout& kv_layout() const { return kv_.layout; }
  int kv_pages() const { return kv_pages_; }
  // Of each group of layers.
  std::vector<int> windows() const;
  // The bytes are the same on any device. Groups past the layout's are parts of a recurrent state.
  // Saving fails only if the device has.
  bool SavePage(int group, PageId page, std::span<std::byte> bytes);
  void RestorePage(int group, std::span<const std::byte> bytes, PageId page);

  // Returns a hidden state for each output row.
  Rows Forward(const Batch& batch) { return model_->Forward(PassOver(batch)); }
  // Runs the prediction head over the last batch, with each token replaced by the next.
  Rows Predict(const Batch& batch) { return model_->Predict(PassOver(batch)); }

  // For at most logit_rows() hidden states. They come from the last batch, which must
  // still exist. Valid until the next call.
  Rows Logits(Rows hidden);
  int logit_rows() const { return logits_.count; }
  // Brings what is pooled into `host`: the hidden states, or a ranker's logits of them.
  Rows ReadPooled(Rows hidden, std::vector<float>& host);
  // One task and one result for each hidden state, of any number. See Backend::Sample.
  void Sample(Rows hidden, std::span<const SampleTask> tasks, std::span<SampleResult> results);

 private:
  int64_t LogitBytes() const;
  std::byte* PageAddress(PageId page) const { return kv_.pool + page * kv_.layout.page_bytes(); }
  const nn::Pass& PassOver(const Batch& batch);

  kernels::Backend& backend_;
  models::ModelConfig config_;
  int rows_;
  std::unique_ptr<models::Model> model_;
  LoadedWeights weights_;
  nn::Workspace workspace_;
  Buffer logits_memory_;
  Rows logits_;
  Buffer kv_memory_;
  KvView kv_;
  int kv_pages_ = 0;
  StepMaker steps_;
  std::optional<nn::Pass> pass_;  // the last
};

}  // namespace ropewalk::engine
