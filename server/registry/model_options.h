// Where a model comes from, and how it is loaded.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/quantize/quantize.h"
#include "server/registry/sampling_fields.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::registry {

struct ModelOptions {
  std::string source;  // a path or a hub id
  std::string name;    // empty: the hub id without its revision, or the file's or folder's name
  std::optional<quantize::QuantPreset> quantize;
  // Keeps the converted weights. Empty: the default folder. No value: they are not kept.
  std::optional<std::string> quantize_cache = "";
  std::string chat_template;  // a file that replaces the model's own
  SamplingDefaults sampling_defaults;
  bool on_demand = false;                    // loads at its first use, not at start-up
  std::chrono::seconds idle_unload{0};       // 0: never
  std::optional<models::ModelJob> made_for;  // if that is known yet
  engine::EngineOptions engine;              // its abandon_load also ends a download

  // Whether a request loads it, and so whether it may be unloaded to make room.
  bool loads_itself() const { return on_demand || idle_unload.count() > 0; }
};

// What clients call the model.
std::string ModelName(const ModelOptions& options);

// Where LoadModel may read from. With neither, models cannot be loaded or unloaded by RPC.
struct ModelSources {
  std::string folder;
  // "owner/name" or "owner/*". Either allows main, or with "@REVISION" or "@*" those revisions.
  std::vector<std::string> hub_ids;

  bool enabled() const { return !folder.empty() || !hub_ids.empty(); }

  // Turns a client's `source` into a path inside the folder, or an allowed hub id. No error says
  // anything about a file outside the folder.
  StatusOr<std::string> Confine(std::string_view source) const;
};

// Whether `pattern` can be one of ModelSources::hub_ids.
bool IsHubPattern(std::string_view pattern);

// Downloads the model if need be. `observer` may be null, and otherwise outlives the model.
StatusOr<ModelHandle> LoadServedModel(const ModelOptions& options,
                                      engine::EngineObserver* observer = nullptr);

// What the model is made for, if its files are on this machine and can be read. It loads no
// weights.
std::optional<models::ModelJob> PeekAtJob(const ModelOptions& options);

}  // namespace ropewalk::server::registry
