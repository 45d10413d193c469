// One repository's folder in the cache that huggingface_hub also uses:
//   models--OWNER--NAME/refs/main               the commit
//   models--OWNER--NAME/blobs/ETAG              a file's content
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to the blob
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk {

bool IsHexDigest(std::string_view text, size_t digits);

Status MakeFolderFor(const std::filesystem::path& file);

class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repo);

  std::filesystem::path Snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }
  std::filesystem::path Blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path Lock(const std::string& etag) const { return locks_ / (etag + ".lock"); }

  StatusOr<std::string> MainCommit() const;
  Status SetMainCommit(const std::string& commit) const;

  // The snapshot's files whose blobs are there.
  std::vector<std::string> List(const std::string& commit) const;

  Status Link(const std::string& commit, const std::string& name, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace ropewalk
