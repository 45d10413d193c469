// Puts a model, and its draft model if it has one, on a device within the memory that there is.
#pragma once

#include <cstdint>
#include <memory>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/model_runner.h"
#include "runtime/kv/kv_cache.h"
#include "runtime/models/model.h"

namespace ropewalk::engine {

// Fits a model and its KV cache into a device before anything is allocated.
struct MemoryNeeds {
  int64_t available = 0;
  int64_t weights = 0;
  int64_t buffers = 0;     // activations, logits and scratch
  int64_t reserve = 0;     // as DeviceInfo::reserve_bytes
  bool dedicated = false;  // as DeviceInfo::dedicated_memory
  bool shared = false;     // as Device::SharesMemory
  // What a draft model's KV cache takes for each kPageTokens tokens in the model's.
  int64_t draft_run_bytes = 0;
};

struct MemoryPlan {
  int kv_pages = 0;
  // One sequence of this length always fits in the pool.
  int max_context = 0;
  int64_t total_bytes = 0;
};

// What does not fit is refused, with the figures.
StatusOr<MemoryPlan> PlanMemory(const models::ModelConfig& config, const EngineOptions& options,
                                const MemoryNeeds& needs);

struct LoadedModel {
  std::unique_ptr<kernels::Backend> backend;
  std::unique_ptr<ModelRunner> runner;
  std::unique_ptr<ModelRunner> draft;                                // optional
  std::unique_ptr<kv::KvCache> cache;                                // the runner's
  std::shared_ptr<kv::store::PageStore> spill_memory, spill_folder;  // both optional
  // Rung when pages have been read.
  std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>();
  EngineOptions options;  // as they apply to this model
  EngineInfo info;
};

StatusOr<LoadedModel> LoadOnDevice(const formats::Checkpoint& checkpoint, EngineOptions options);

}  // namespace ropewalk::engine
