// An open file whose errors are statuses that name it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace ropewalk {

class File {
 public:
  // Only regular files open, so that a pipe or a device cannot block a reader.
  static StatusOr<File> Open(const std::filesystem::path& path);
  // Creates the file if it is missing. It can be read too.
  static StatusOr<File> OpenToAppend(const std::filesystem::path& path);
  // An empty one that no folder holds. Errors call it `name`.
  static StatusOr<File> InMemory(const std::string& name);

  File(File&& other) noexcept
      : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)), size_(other.size_) {}
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }

  // Fills all of `out` or fails. Safe to call from several threads at once.
  Status ReadAt(int64_t offset, std::span<std::byte> out) const;

  Status Append(std::span<const std::byte> bytes);
  Status Clear();
  // Flushes to disk, then replaces `target` atomically.
  Status MoveTo(const std::filesystem::path& target);
  // Takes flock's exclusive lock until the file closes. False if another holds it.
  StatusOr<bool> TryLock();

 private:
  File(std::filesystem::path path, int fd) : path_(std::move(path)), fd_(fd) {}
  static StatusOr<File> OpenWith(const std::filesystem::path& path, int flags);

  std::filesystem::path path_;
  int fd_;
  int64_t size_ = 0;
};

// A relative path that cannot leave the folder that it is joined to.
bool IsSafeFileName(std::string_view name);

// A missing file is kNotFound.
StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path, int64_t max_bytes);

// Has `write` fill a temporary file beside `path`, which then replaces it. On failure the
// temporary file is removed and `path` is untouched.
Status ReplaceFile(const std::filesystem::path& path, const std::function<Status(File&)>& write);

}  // namespace ropewalk
