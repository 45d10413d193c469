// One repository's folder in the cache that huggingface_hub also uses:
//   models--OWNER--NAME/refs/REVISION           the commit
//   models--OWNER--NAME/blobs/ETAG              a file's content
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to the blob
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   the repository has no such file
//   models--OWNER--NAME/trees/COMMIT.json       the repository's files
//   models--OWNER--NAME/listings/COMMIT.json    ours: the same, without their sizes and digests
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk::hub {

bool IsHexDigest(std::string_view text, size_t digits);
inline bool IsCommit(std::string_view text) { return IsHexDigest(text, 40); }

Status MakeFolderFor(const std::filesystem::path& file);

class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repo);

  std::filesystem::path Snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }
  std::filesystem::path Blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path Lock(const std::string& etag) const { return locks_ / (etag + ".lock"); }

  StatusOr<std::string> Commit(const std::string& revision) const;
  Status SetCommit(const std::string& revision, const std::string& commit) const;

  // All of the repository's files, downloaded or not, if they were recorded.
  std::optional<std::vector<std::string>> Listing(const std::string& commit) const;
  Status SetListing(const std::string& commit, const std::vector<std::string>& names) const;
  bool IsKnownAbsent(const std::string& commit, std::string_view name) const;

  // The snapshot's files whose blobs are there.
  std::vector<std::string> List(const std::string& commit) const;

  Status Link(const std::string& commit, const std::string& name, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace ropewalk::hub
