#include "runtime/hub/hub_cache.h"

#include <nlohmann/json.hpp>
#include <span>
#include <system_error>

#include "base/file.h"
#include "runtime/formats/json_file.h"

namespace ropewalk::hub {

namespace fs = std::filesystem;

namespace {

Status WriteRecord(const fs::path& path, const std::string& text) {
  RW_RETURN_IF_ERROR(MakeFolderFor(path));
  return ReplaceFile(path, [&](File& file) { return file.Append(std::as_bytes(std::span(text))); });
}

}  // namespace

bool IsHexDigest(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

Status MakeFolderFor(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (!error) return OkStatus();
  return FailedPrecondition("cannot create {}: {}; set HF_HOME to a folder that can be written",
                            file.parent_path().string(), error.message());
}

HubCache::HubCache(const fs::path& root, const std::string& repo) {
  const std::string name = "models--" + std::string(repo).replace(repo.find('/'), 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

StatusOr<std::string> HubCache::Commit(const std::string& revision) const {
  if (IsCommit(revision)) return revision;
  const fs::path path = folder_ / "refs" / revision;
  RW_ASSIGN_OR_RETURN(std::string commit, ReadWholeFile(path, 64));
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  if (!IsCommit(commit)) return DataLoss("{} does not hold a commit", path.string());
  return commit;
}

Status HubCache::SetCommit(const std::string& revision, const std::string& commit) const {
  if (Commit(revision).value_or("") == commit) return OkStatus();
  return WriteRecord(folder_ / "refs" / revision, commit);
}

std::optional<std::vector<std::string>> HubCache::Listing(const std::string& commit) const {
  for (const char* kind : {"listings", "trees"}) {
    const StatusOr<nlohmann::json> record =
        formats::ReadJsonFile(folder_ / kind / (commit + ".json"));
    if (!record.ok() || !record->contains("files") || !record->at("files").is_object()) continue;
    std::vector<std::string> names;
    for (const auto& [name, details] : record->at("files").items()) {
      if (IsSafeFileName(name)) names.push_back(name);
    }
    return names;
  }
  return std::nullopt;
}

Status HubCache::SetListing(const std::string& commit,
                            const std::vector<std::string>& names) const {
  if (Listing(commit)) return OkStatus();
  nlohmann::json record;
  for (const std::string& name : names) record["files"][name] = nlohmann::json::object();
  return WriteRecord(folder_ / "listings" / (commit + ".json"), record.dump());
}

bool HubCache::IsKnownAbsent(const std::string& commit, std::string_view name) const {
  std::error_code ignored;
  return exists(folder_ / ".no_exist" / commit / name, ignored);
}

std::vector<std::string> HubCache::List(const std::string& commit) const {
  const fs::path snapshot = Snapshot(commit);
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code dangling;
    if (entry->is_regular_file(dangling))
      names.push_back(entry->path().lexically_relative(snapshot));
  }
  return names;
}

Status HubCache::Link(const std::string& commit, const std::string& name,
                      const std::string& etag) const {
  const fs::path link = Snapshot(commit) / name;
  RW_RETURN_IF_ERROR(MakeFolderFor(link));
  std::error_code error;
  if (exists(link, error)) return OkStatus();
  fs::remove(link, error);  // it may dangle
  fs::create_symlink(Blob(etag).lexically_relative(link.parent_path()), link, error);
  // Where there are no symbolic links, the snapshot holds the file itself.
  if (error) fs::rename(Blob(etag), link, error);
  if (error) return FailedPrecondition("cannot create {}: {}", link.string(), error.message());
  return OkStatus();
}

}  // namespace ropewalk::hub
