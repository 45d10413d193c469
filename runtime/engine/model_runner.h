// A model on its device, with its buffers and its KV pool. It turns a plan into a forward pass.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/scheduler.h"
#include "runtime/models/config.h"
#include "runtime/models/model.h"

namespace ropewalk {

class ModelRunner {
 public:
  static StatusOr<std::unique_ptr<ModelRunner>> Load(const Checkpoint& checkpoint,
                                                     const EngineOptions& options);

  const EngineInfo& info() const { return info_; }
  Backend& backend() { return *backend_; }
  PagePool MakePagePool() const { return {kv_pages_, kv_.layout.groups}; }

  // The batch's rows are the plan's chunks, in order. Returns a hidden state for each output row.
  Rows Forward(const StepPlan& plan, std::span<const int32_t> output_rows);

  // For at most logit_rows() hidden states. Valid until the next call.
  Rows Logits(Rows hidden);
  int logit_rows() const { return logits_.count; }

 private:
  ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config);
  Status Prepare(const Checkpoint& checkpoint, const ModelConfig& config,
                 const EngineOptions& options);

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Model> model_;
  EngineInfo info_;
  Activations activations_;
  Buffer logits_memory_;
  Rows logits_;
  Buffer kv_memory_;
  KvView kv_;
  int kv_pages_ = 0;

  // What the current Step points to.
  std::vector<int32_t> token_ids_;
  std::vector<int32_t> positions_;
  std::vector<StepSequence> sequences_;
  std::vector<const PageId*> page_tables_;
};

}  // namespace ropewalk
