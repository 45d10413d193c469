// A model on its device, with its buffers and its KV pool. It turns a plan into a forward pass.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/step_plan.h"
#include "runtime/models/config.h"

namespace ropewalk {

struct LoadedWeights {
  uint64_t hash = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
  std::map<std::string, Matrix> matrices;
  std::shared_ptr<const EmbeddingUsage> embedding;
};

class ModelRunner {
 public:
  // Allocates nothing, so that memory can be planned first.
  ModelRunner(Backend& backend, ModelConfig config, const EngineOptions& options);

  int64_t BufferBytes() const { return workspace_.bytes() + LogitBytes(); }
  ScratchLimits scratch_limits() const { return config_.scratch_limits(rows_, logits_.count); }
  Status LoadWeights(const Checkpoint& checkpoint, const std::function<bool()>& abandon);
  Status AllocateBuffers(int kv_pages);

  Backend& backend() { return backend_; }
  const ModelConfig& config() const { return config_; }
  const LoadedWeights& weights() const { return weights_; }
  const KvLayout& kv_layout() const { return kv_.layout; }
  int kv_pages() const { return kv_pages_; }
  // Of each group of layers.
  std::vector<int> windows() const;
  // In device memory.
  std::byte* PageAddress(PageId page) const { return kv_.pool + page * kv_.layout.page_bytes(); }

  // The batch's rows are the plan's chunks, in order. Returns a hidden state for each output row.
  Rows Forward(const StepPlan& plan, std::span<const int32_t> output_rows);
  // Runs the prediction head over the last batch, given the token that follows each of its rows.
  Rows Predict(std::span<const int32_t> next_tokens, std::span<const int32_t> output_rows);

  // For at most logit_rows() hidden states. Valid until the next call.
  Rows Logits(Rows hidden);
  int logit_rows() const { return logits_.count; }
  // One task and one result for each hidden state, of any number.
  void Sample(Rows hidden, std::span<const SampleTask> tasks, std::span<SampleResult> results);

 private:
  int64_t LogitBytes() const;

  Backend& backend_;
  ModelConfig config_;
  int rows_;
  std::unique_ptr<Model> model_;
  LoadedWeights weights_;
  Workspace workspace_;
  Buffer logits_memory_;
  Rows logits_;
  Buffer kv_memory_;
  KvView kv_;
  int kv_pages_ = 0;

  // The current step, and what it points to.
  Step step_;
  std::vector<int32_t> token_ids_;
  std::vector<int32_t> positions_;
  std::vector<StepSequence> sequences_;
  std::vector<const PageId*> page_tables_;
};

}  // namespace ropewalk
