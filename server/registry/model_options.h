#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "runtime/engine/engine.h"
#include "runtime/quantize/quantize.h"
#include "server/registry/sampling_fields.h"

namespace ropewalk {

struct ModelOptions {
  std::string source;  // a path or a hub id
  std::string name;    // empty: the hub id without its revision, or the file's or folder's name
  std::optional<QuantPreset> quantize;
  // Keeps the converted weights. Empty: the default folder. No value: they are not kept.
  std::optional<std::string> quantize_cache = "";
  std::string chat_template;  // a file that replaces the model's own
  SamplingDefaults sampling_defaults;
  bool on_demand = false;               // loads at its first use, not at start-up
  std::chrono::seconds idle_unload{0};  // 0: never
  std::optional<ModelJob> made_for;     // if that is known yet
  EngineOptions engine;                 // its abandon_load also ends a download

  // Whether a request loads it, and so whether it may be unloaded to make room.
  bool loads_itself() const { return on_demand || idle_unload.count() > 0; }
};

// What clients call the model.
std::string ModelName(const ModelOptions& options);

}  // namespace ropewalk
