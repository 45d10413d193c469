#include "runtime/hub/hub.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "base/log.h"
#include "runtime/formats/gguf.h"
#include "runtime/formats/hf_side_files.h"
#include "runtime/formats/safetensors.h"
#include "runtime/hub/hub_cache.h"
#include "runtime/hub/hub_client.h"
#include "runtime/hub/hub_files.h"

namespace ropewalk::hub {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using Fetch = std::function<Status(const std::string&)>;

Status FetchAll(const Names& names, const Names& listing, const Fetch& fetch) {
  for (const std::string& name : names) {
    if (std::ranges::count(listing, name) == 0) return NotFound("{} is missing", name);
    RW_RETURN_IF_ERROR(WithContext(fetch(name), name));
  }
  return OkStatus();
}

struct ModelPlan {
  fs::path path;  // to open
  Names weights;
  std::optional<formats::HfModel> folder_model;
};

// Has `fetch` put all of the model but its weights in the snapshot.
StatusOr<ModelPlan> FetchSettings(const fs::path& snapshot, const Names& listing,
                                  const std::string& tag, const Fetch& fetch) {
  RW_ASSIGN_OR_RETURN(const ModelFiles files, ChooseModelFiles(listing, tag));
  if (!files.gguf_parts.empty()) return ModelPlan{snapshot / files.gguf_parts[0], files.gguf_parts};
  RW_RETURN_IF_ERROR(FetchAll(files.folder_files, listing, fetch));
  RW_ASSIGN_OR_RETURN(const Names module_settings, formats::ListModuleSettings(snapshot));
  RW_RETURN_IF_ERROR(FetchAll(module_settings, listing, fetch));
  ModelPlan plan = {snapshot, {std::string(formats::kSafetensorsFile)}};
  RW_ASSIGN_OR_RETURN(plan.folder_model, models::ReadHfModel(snapshot));
  if (files.folder_files.back() == formats::kSafetensorsIndex) {
    RW_ASSIGN_OR_RETURN(plan.weights, formats::ReadShardNames(snapshot));
  }
  for (const std::string& module : plan.folder_model->module_weights) {
    plan.weights.insert(plan.weights.begin(),
                        fmt::format("{}/{}", module, formats::kSafetensorsFile));
  }
  return plan;
}

struct CachedModel {
  FoundModel found;
  // Files that would change the model, and that the repository may have for all that is known.
  Names doubts;
  bool listed = false;

  FoundModel Use(const HubId& id) const {
    if (!doubts.empty()) {
      LogWarning("the cached copy of {} may be partial; it is taken to have no {}", id.repo,
                 fmt::join(doubts, ", "));
    }
    return found;
  }
};

StatusOr<CachedModel> FromCache(const HubId& id, const HubCache& cache) {
  RW_ASSIGN_OR_RETURN(const std::string commit, cache.Commit(id.revision));
  const Names present = cache.List(commit);
  const auto has = [&](std::string_view name) { return std::ranges::count(present, name) > 0; };
  const Fetch find = [&](const std::string& name) {
    return has(name) ? OkStatus() : NotFound("the cached copy lacks it");
  };
  const std::optional<Names> listed = cache.Listing(commit);
  const Names& listing = listed ? *listed : present;
  RW_ASSIGN_OR_RETURN(const ModelPlan plan,
                      FetchSettings(cache.Snapshot(commit), listing, id.tag, find));
  RW_RETURN_IF_ERROR(FetchAll(plan.weights, listing, find));
  CachedModel cached = {{plan.path, commit}, {}, listed.has_value()};
  if (listed || !plan.folder_model) return cached;

  for (const std::string_view name : OptionalFolderFiles()) {
    if (!has(name) && !cache.IsKnownAbsent(commit, name)) cached.doubts.emplace_back(name);
  }
  const bool embeds = plan.folder_model->is_bare || has(formats::kSentenceInputFile);
  if (embeds && std::ranges::count(cached.doubts, formats::kModulesFile) > 0) {
    return NotFound("the cached copy has no {}, which may say how this model pools its vectors",
                    formats::kModulesFile);
  }
  return cached;
}

// What can be known of a model before its weights are downloaded: its settings and tokenizer.
class Outline final : public formats::Checkpoint {
 public:
  // For a GGUF model, whose parts are then added in order.
  Outline() = default;
  // Of a folder's tensors, it has the token embedding and those that config.json holds.
  Outline(const std::filesystem::path& folder, const formats::HfModel& model)
      : metadata_(model.metadata), folder_(folder) {
    const auto size = [&](const char* key) { return metadata_.GetInt(model.Key(key)).value_or(1); };
    tensors_.push_back(
        {"token_embd.weight", DType::kF32, {size("vocab_size"), size("embedding_length")}});
    for (const auto& [name, values] : model.computed) {
      tensors_.push_back({name, DType::kF32, {std::ssize(values)}});
    }
  }

  Status Add(formats::GgufHeader part) {
    if (metadata_.entries().empty()) metadata_ = std::move(part.metadata);
    for (formats::StoredTensor& tensor : part.tensors) tensors_.push_back(std::move(tensor.info));
    if (std::ssize(tensors_) <= formats::kMaxTensors) return OkStatus();
    return InvalidArgument("the model has more than {} tensors", formats::kMaxTensors);
  }

  const formats::Metadata& metadata() const override { return metadata_; }
  std::span<const formats::TensorInfo> tensors() const override { return tensors_; }
  std::optional<std::filesystem::path> folder() const override { return folder_; }
  Status ReadRows(const formats::TensorInfo& tensor, int64_t /*first_row*/,
                  std::span<std::byte> /*out*/) const override {
    return FailedPrecondition("{} has not been downloaded", tensor.name);
  }

 private:
  formats::Metadata metadata_;
  std::vector<formats::TensorInfo> tensors_;
  std::optional<std::filesystem::path> folder_;
};

Status CheckBeforeDownload(const ModelPlan& plan, const std::string& commit,
                           const HubOptions& options, HubClient& client) {
  Outline outline = plan.folder_model ? Outline(plan.path, *plan.folder_model) : Outline();
  for (const std::string& part : plan.folder_model ? Names() : plan.weights) {
    StatusOr<formats::GgufHeader> header = client.ReadHeader(commit, part);
    RW_RETURN_IF_ERROR(WithContext(header.status(), part));
    RW_RETURN_IF_ERROR(outline.Add(*std::move(header)));
  }
  return options.check ? options.check(outline) : OkStatus();
}

StatusOr<FoundModel> FromHub(const HubId& id, const Revision& revision, const HubOptions& options,
                             const HubCache& cache, HubClient& client) {
  const std::string& commit = revision.commit;
  const fs::path snapshot = cache.Snapshot(commit);
  const Fetch download = [&](const std::string& name) { return client.Download(commit, name); };
  RW_ASSIGN_OR_RETURN(const ModelPlan plan,
                      FetchSettings(snapshot, revision.files, id.tag, download));
  const auto is_there = [&snapshot](const std::string& name) {
    std::error_code ignored;
    return exists(snapshot / name, ignored);
  };
  if (!std::ranges::all_of(plan.weights, is_there)) {
    RW_RETURN_IF_ERROR(CheckBeforeDownload(plan, commit, options, client));
  }
  RW_RETURN_IF_ERROR(FetchAll(plan.weights, revision.files, download));
  // Moved last, so that a broken update leaves the earlier snapshot usable offline.
  Status recorded = cache.SetListing(commit, revision.files);
  recorded.Update(cache.SetCommit(id.revision, commit));
  if (!recorded.ok()) LogWarning("{}", Message(recorded));
  return FoundModel{plan.path, commit};
}

StatusOr<FoundModel> Resolve(const HubId& id, const HubOptions& options) {
  const HubCache cache(options.cache, id.repo);
  const StatusOr<CachedModel> cached = FromCache(id, cache);
  // A commit never changes, so there is nothing to ask.
  if (cached.ok() && (options.offline || (IsCommit(id.revision) && cached->listed))) {
    return cached->Use(id);
  }
  if (options.offline) {
    if (!absl::IsNotFound(cached.status())) return cached.status();
    return WithContext(cached.status(), "not in the cache, and HF_HUB_OFFLINE forbids a download");
  }
  const auto fall_back = [&](const Status& error) -> StatusOr<FoundModel> {
    if (!cached.ok() || absl::IsCancelled(error)) return error;
    LogWarning("using the cached copy of {}: {}", id.repo, Message(error));
    return cached->Use(id);
  };

  HubClient client(options, cache, id.repo);
  const StatusOr<Revision> revision = client.List(id.revision, /*retry=*/!cached.ok());
  if (!revision.ok()) return fall_back(revision.status());
  StatusOr<FoundModel> found = FromHub(id, *revision, options, cache, client);
  return absl::IsUnavailable(found.status()) ? fall_back(found.status()) : found;
}

}  // namespace

StatusOr<FoundModel> ResolveModel(std::string_view model, const HubOptions& options) {
  std::error_code error;
  if (exists(fs::path(model), error)) return FoundModel{model};
  if (error == std::errc::permission_denied && fs::path(model).is_absolute()) {
    return PermissionDenied("cannot open {}: {}", model, error.message());
  }
  RW_ASSIGN_OR_RETURN(const HubId id, ParseHubId(model));
  StatusOr<FoundModel> found = Resolve(id, options);
  RW_RETURN_IF_ERROR(WithContext(found.status(), model));
  return found;
}

}  // namespace ropewalk::hub
