// Finds a model by path or hub id, and downloads it into the Hugging Face cache if need be.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/models/model.h"

namespace ropewalk::hub {

// What the environment says, read as huggingface_hub reads it.
std::string DefaultHubEndpoint();
std::filesystem::path DefaultHubCache();
// Where libraries keep what they derive from models.
std::filesystem::path DefaultAssetsCache();
std::string DefaultHubToken();
bool DefaultHubOffline();
bool DefaultHubProgress();

struct HubOptions {
  std::string endpoint = DefaultHubEndpoint();
  std::filesystem::path cache = DefaultHubCache();
  std::string token = DefaultHubToken();
  bool offline = DefaultHubOffline();
  bool progress = DefaultHubProgress();  // on standard error

  // Asked at least once a second. True ends the call with kCancelled; a later one resumes.
  std::function<bool()> cancelled;
  // May refuse a model before its weights are downloaded. Its rows cannot be read.
  std::function<Status(const formats::Checkpoint&)> check;
};

struct FoundModel {
  std::filesystem::path path;  // for OpenCheckpoint
  std::string commit;          // empty unless it is from the hub
};

// `model` is a path or `owner/name[@REVISION][:TAG]`; a path that exists wins.
StatusOr<FoundModel> ResolveModel(std::string_view model, const HubOptions& options = {});

}  // namespace ropewalk::hub
