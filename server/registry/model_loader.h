#pragma once

#include "base/status.h"
#include "server/registry/model_options.h"
#include "server/registry/served_model.h"

namespace ropewalk {

// Downloads the model if need be. `observer` may be null, and otherwise outlives the model.
StatusOr<ModelHandle> LoadServedModel(const ModelOptions& options,
                                      EngineObserver* observer = nullptr);

// What the model is made for, if its files are on this machine and can be read. It loads no
// weights.
std::optional<ModelJob> PeekAtJob(const ModelOptions& options);

}  // namespace ropewalk
