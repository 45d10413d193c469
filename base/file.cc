#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

namespace ropewalk {
namespace {

constexpr size_t kMaxFileNameBytes = 1024;

Status LastError(std::string_view verb, const std::filesystem::path& path) {
  const int code = errno;
  const std::string text =
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code));
  if (code == ENOENT || code == ENOTDIR) return NotFound("{}", text);
  if (code == EACCES || code == EROFS) return PermissionDenied("{}", text);
  if (code == ENOSPC || code == EDQUOT) return ResourceExhausted("{}", text);
  return FailedPrecondition("{}", text);
}

}  // namespace

StatusOr<File> File::OpenWith(const std::filesystem::path& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
  if (fd < 0) return LastError("open", path);
  File file(path, fd);
  struct stat info = {};
  if (fstat(fd, &info) != 0) return LastError("examine", path);
  if (!S_ISREG(info.st_mode)) return InvalidArgument("{} is not a regular file", path.string());
  file.size_ = info.st_size;
  return file;
}

StatusOr<File> File::Open(const std::filesystem::path& path) { return OpenWith(path, O_RDONLY); }

StatusOr<File> File::OpenToAppend(const std::filesystem::path& path) {
  return OpenWith(path, O_RDWR | O_CREAT | O_APPEND);
}

StatusOr<File> File::InMemory(const std::string& name) {
  const int fd = memfd_create("ropewalk", MFD_CLOEXEC);
  if (fd < 0) return LastError("hold", name);
  File file(name, fd);
  if (fcntl(fd, F_SETFL, O_APPEND) != 0) return LastError("hold", name);
  return file;
}

File::~File() {
  if (fd_ >= 0) close(fd_);
}

Status File::ReadAt(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(fd_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return LastError("read", path_);
    if (count == 0) return DataLoss("{} is truncated: it has no byte {}", path_.string(), offset);
    offset += count;
    out = out.subspan(count);
  }
  return OkStatus();
}

Status File::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return LastError("write", path_);
    size_ += count;
    bytes = bytes.subspan(count);
  }
  return OkStatus();
}

Status File::Clear() {
  if (ftruncate(fd_, 0) != 0) return LastError("truncate", path_);
  size_ = 0;
  return OkStatus();
}

Status File::MoveTo(const std::filesystem::path& target) {
  if (fsync(fd_) != 0) return LastError("write", path_);
  if (rename(path_.c_str(), target.c_str()) != 0) return LastError("replace", target);
  path_ = target;
  return OkStatus();
}

StatusOr<bool> File::TryLock() {
  if (flock(fd_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK || errno == EINTR) return false;
  return LastError("lock", path_);
}

StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path, int64_t max_bytes) {
  RW_ASSIGN_OR_RETURN(const File file, File::Open(path));
  if (file.size() > max_bytes) {
    return InvalidArgument("{} has {} bytes; the limit is {}", path.string(), file.size(),
                           max_bytes);
  }
  std::string text(file.size(), '\0');
  RW_RETURN_IF_ERROR(file.ReadAt(0, std::as_writable_bytes(std::span(text))));
  return text;
}

bool IsSafeFileName(std::string_view name) {
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; };
  if (name.empty() || name.size() > kMaxFileNameBytes || std::ranges::any_of(name, forbidden)) {
    return false;
  }
  const std::string wrapped = fmt::format("/{}/", name);
  return wrapped.find("//") == wrapped.npos && wrapped.find("/./") == wrapped.npos &&
         wrapped.find("/../") == wrapped.npos;
}

Status ReplaceFile(const std::filesystem::path& path, const std::function<Status(File&)>& write) {
  std::error_code ignored;
  // Renaming over a device such as /dev/null would destroy it.
  if (const auto status = std::filesystem::status(path, ignored);
      exists(status) && !is_regular_file(status)) {
    return InvalidArgument("{} exists and is not a regular file", path.string());
  }
  // Random, because containers that share a volume may also share a process id.
  const std::string temporary = fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
  RW_ASSIGN_OR_RETURN(File file, File::OpenToAppend(temporary));
  Status status = write(file);
  if (status.ok()) status = file.MoveTo(path);
  if (!status.ok()) std::filesystem::remove(temporary, ignored);
  return status;
}

}  // namespace ropewalk
