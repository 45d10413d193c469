#include "runtime/formats/hub_cache.h"

#include <span>
#include <system_error>

#include "runtime/formats/file.h"

namespace ropewalk {

namespace fs = std::filesystem;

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

StatusOr<std::string> HubCache::MainCommit() const {
  const fs::path path = folder_ / "refs" / "main";
  RW_ASSIGN_OR_RETURN(std::string commit, ReadWholeFile(path, 64));
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  if (!IsHexDigest(commit, 40)) return DataLoss("{} does not hold a commit", path.string());
  return commit;
}

Status HubCache::SetMainCommit(const std::string& commit) const {
  if (MainCommit().value_or("") == commit) return OkStatus();
  const fs::path path = folder_ / "refs" / "main";
  RW_RETURN_IF_ERROR(MakeFolderFor(path));
  return ReplaceFile(path,
                     [&](File& file) { return file.Append(std::as_bytes(std::span(commit))); });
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

}  // namespace ropewalk
