#include "runtime/formats/hub.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/log.h"
#include "runtime/formats/hf_architectures.h"
#include "runtime/formats/hub_cache.h"
#include "runtime/formats/hub_client.h"
#include "runtime/formats/hub_files.h"
#include "runtime/formats/safetensors.h"

namespace ropewalk {
namespace {

namespace fs = std::filesystem;

// Has `fetch` put each file of the model in the snapshot, and returns the path to open.
StatusOr<fs::path> Assemble(const fs::path& snapshot, const std::vector<std::string>& listing,
                            const std::string& tag,
                            const std::function<Status(const std::string&)>& fetch) {
  const auto fetch_all = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (std::ranges::find(listing, name) == listing.end()) return NotFound("{} is missing", name);
      RW_RETURN_IF_ERROR(WithContext(fetch(name), name));
    }
    return OkStatus();
  };
  RW_ASSIGN_OR_RETURN(const ModelFiles files, ChooseModelFiles(listing, tag));
  if (!files.gguf_parts.empty()) {
    RW_RETURN_IF_ERROR(fetch_all(files.gguf_parts));
    return snapshot / files.gguf_parts.front();
  }
  RW_RETURN_IF_ERROR(fetch_all(files.folder_files));
  // A model that cannot run is refused before its weights are downloaded.
  RW_RETURN_IF_ERROR(ReadHfModel(snapshot).status());
  std::vector<std::string> weights = {std::string(kSafetensorsFile)};
  if (files.folder_files.back() == kSafetensorsIndex) {
    RW_ASSIGN_OR_RETURN(weights, ReadShardNames(snapshot));
  }
  RW_RETURN_IF_ERROR(fetch_all(weights));
  return snapshot;
}

StatusOr<fs::path> FromCache(const HubId& id, const HubCache& cache) {
  RW_ASSIGN_OR_RETURN(const std::string commit, cache.MainCommit());
  return Assemble(cache.Snapshot(commit), cache.List(commit), id.tag,
                  [](const std::string& /*name*/) { return OkStatus(); });
}

StatusOr<fs::path> Resolve(const HubId& id, const HubOptions& options) {
  const HubCache cache(options.cache, id.repo);
  StatusOr<fs::path> cached = FromCache(id, cache);
  if (options.offline) {
    if (!absl::IsNotFound(cached.status())) return cached;
    return WithContext(cached.status(), "not in the cache, and HF_HUB_OFFLINE forbids a download");
  }
  const auto fall_back = [&](const Status& error) -> StatusOr<fs::path> {
    if (!cached.ok() || absl::IsCancelled(error)) return error;
    LogWarning("using the cached copy of {}: {}", id.repo, Message(error));
    return cached;
  };

  HubClient client(options, cache, id.repo);
  const StatusOr<Revision> main = client.ListMain(/*retry=*/!cached.ok());
  if (!main.ok()) return fall_back(main.status());
  StatusOr<fs::path> path =
      Assemble(cache.Snapshot(main->commit), main->files, id.tag,
               [&](const std::string& name) { return client.Download(main->commit, name); });
  if (absl::IsUnavailable(path.status())) return fall_back(path.status());
  // Moved last, so that a broken update leaves the earlier snapshot usable offline.
  if (path.ok()) {
    const Status moved = cache.SetMainCommit(main->commit);
    if (!moved.ok()) LogWarning("{}", Message(moved));
  }
  return path;
}

}  // namespace

StatusOr<fs::path> ResolveModel(std::string_view model, const HubOptions& options) {
  std::error_code error;
  if (exists(fs::path(model), error)) return fs::path(model);
  if (error == std::errc::permission_denied && fs::path(model).is_absolute()) {
    return PermissionDenied("cannot open {}: {}", model, error.message());
  }
  RW_ASSIGN_OR_RETURN(const HubId id, ParseHubId(model));
  StatusOr<fs::path> path = Resolve(id, options);
  RW_RETURN_IF_ERROR(WithContext(path.status(), model));
  return path;
}

}  // namespace ropewalk
