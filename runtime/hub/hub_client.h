// Talks to the hub about one repository, and brings its files into the cache.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "runtime/formats/gguf.h"
#include "runtime/hub/http.h"
#include "runtime/hub/hub.h"
#include "runtime/hub/hub_cache.h"

namespace ropewalk::hub {

struct Revision {
  std::string commit;
  std::vector<std::string> files;  // only names that are safe to join to a folder
};

// `options` and `cache` must outlive it.
class HubClient {
 public:
  HubClient(const HubOptions& options, const HubCache& cache, std::string repo);

  // A caller that has a cached model to fall back on may prefer not to wait for retries.
  StatusOr<Revision> List(const std::string& revision, bool retry);

  // Resumes an earlier attempt. The file appears in the snapshot only once it is verified.
  Status Download(const std::string& commit, const std::string& name);
  // Fetches little more of a large GGUF file than its header.
  StatusOr<formats::GgufHeader> ReadHeader(const std::string& commit, const std::string& name);

 private:
  struct RemoteFile {
    std::string name;
    std::string url;
    std::string etag;
    int64_t size = 0;
  };

  StatusOr<RemoteFile> Find(const std::string& commit, const std::string& name);
  Status Describe(RemoteFile& remote);
  StatusOr<File> WaitForLock(const RemoteFile& remote) const;
  Status FetchBlob(const RemoteFile& remote);
  // Each makes `partial` the file's first `end` bytes. The second asks once.
  Status FetchUpTo(const RemoteFile& remote, int64_t end, File& partial);
  Status FetchRange(const RemoteFile& remote, int64_t end, File& partial);
  Status Verify(const RemoteFile& remote, const File& file) const;

  // Repeats `attempt` while it is kUnavailable. Attempts that raise `progress` are not counted.
  Status Retry(const std::function<Status()>& attempt,
               const std::function<int64_t()>& progress = {}) const;
  Status Pause(std::chrono::milliseconds wait) const;

  const HubOptions& options_;
  const HubCache& cache_;
  std::string repo_;
  std::string endpoint_;
  HttpClient http_;
};

}  // namespace ropewalk::hub
