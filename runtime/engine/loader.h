// Puts a model, and its draft model if it has one, on a device within the memory that there is.
#pragma once

#include <memory>

#include "runtime/engine/mailbox.h"
#include "runtime/engine/model_runner.h"
#include "runtime/kv/kv_cache.h"

namespace ropewalk {

struct LoadedModel {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<ModelRunner> runner;
  std::unique_ptr<ModelRunner> draft;                     // optional
  std::unique_ptr<KvCache> cache;                         // the runner's
  std::shared_ptr<PageStore> spill_memory, spill_folder;  // both optional
  // Rung when pages have been read.
  std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>();
  EngineOptions options;  // as they apply to this model
  EngineInfo info;
};

StatusOr<LoadedModel> LoadOnDevice(const Checkpoint& checkpoint, EngineOptions options);

}  // namespace ropewalk
