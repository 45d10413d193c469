#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/formats/quantize.h"
#include "server/core/served_model.h"

namespace ropewalk {

struct ModelOptions {
  std::string source;  // a path or a hub id
  std::string name;    // empty: the hub id, or the file's or folder's name
  std::optional<QuantPreset> quantize;
  EngineOptions engine;  // its abandon_load also ends a download
};

// Downloads the model if need be. `observer` may be null, and otherwise outlives the model.
StatusOr<ModelHandle> LoadServedModel(const ModelOptions& options,
                                      EngineObserver* observer = nullptr);

}  // namespace ropewalk
