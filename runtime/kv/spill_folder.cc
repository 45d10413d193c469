#include "runtime/kv/spill_folder.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "runtime/formats/file.h"

namespace ropewalk {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostUnwrittenBytes = 64 << 20;
constexpr int64_t kBlockBytes = 4096;

std::string FileName(const PageKey& key) {
  return fmt::format("{:016x}{:016x}.rwkv", key.high, key.low);
}

// The key of a finished file, or of one whose name has a suffix because it is being written.
std::optional<PageKey> KeyOf(const std::string& name) {
  if (name.size() < 32) return std::nullopt;
  PageKey key;
  std::from_chars(name.data(), name.data() + 16, key.high, 16);
  std::from_chars(name.data() + 16, name.data() + 32, key.low, 16);
  if (name == FileName(key) || name.starts_with(FileName(key) + ".part-")) return key;
  return std::nullopt;
}

Status CannotWrite(const fs::path& folder, int error) {
  return FailedPrecondition("cannot write to the spill folder {}: {}", folder.string(),
                            std::generic_category().message(error));
}

// Only the owner may read the file, which holds a user's tokens. There is no fsync, because a torn
// file fails its checksum.
Status WritePrivately(const fs::path& path, std::span<const std::byte> bytes) {
  std::string partial = path.string() + ".part-XXXXXX";
  const int file = mkostemp(partial.data(), O_CLOEXEC);
  if (file < 0) return CannotWrite(path.parent_path(), errno);
  int error = 0;
  while (error == 0 && !bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) bytes = bytes.subspan(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(partial.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return OkStatus();
  unlink(partial.c_str());
  return CannotWrite(path.parent_path(), error);
}

}  // namespace

SpillFolder::SpillFolder(fs::path path, int64_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes), writer_([this] { Work(); }) {}

SpillFolder::~SpillFolder() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

StatusOr<std::shared_ptr<SpillFolder>> SpillFolder::Open(const fs::path& path, int64_t most_bytes) {
  std::error_code error;
  if (fs::create_directories(path, error)) chmod(path.c_str(), S_IRWXU);
  if (error) return CannotWrite(path, error.value());
  const fs::path real = fs::canonical(path, error);
  if (error) return CannotWrite(path, error.value());
  if (access(real.c_str(), W_OK | X_OK) != 0) return CannotWrite(path, errno);

  static std::mutex mutex;
  static std::map<fs::path, std::weak_ptr<SpillFolder>> open;
  const std::lock_guard lock(mutex);
  std::shared_ptr<SpillFolder> folder = open[real].lock();
  if (folder != nullptr) return folder;
  folder.reset(new SpillFolder(real, most_bytes));
  RW_RETURN_IF_ERROR(folder->Scan());
  open[real] = folder;
  return folder;
}

Status SpillFolder::Scan() {
  struct Found {
    fs::file_time_type used;
    PageKey key;
    int64_t bytes;
  };
  std::vector<Found> found;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::optional<PageKey> key = KeyOf(entry->path().filename());
    if (!key) continue;
    std::error_code ignored;
    if (entry->path() != PathOf(*key)) {
      fs::remove(entry->path(), ignored);
    } else if (const auto bytes = static_cast<int64_t>(entry->file_size(ignored)); bytes >= 0) {
      found.push_back({entry->last_write_time(ignored), *key, bytes});
    }
  }
  if (error) return CannotWrite(path_, error.value());
  std::ranges::sort(found, {}, &Found::used);
  const std::lock_guard lock(mutex_);
  for (const Found& file : found) files_.Add(file.key, RoundUp(file.bytes, kBlockBytes), nullptr);
  MakeRoom(0);
  return OkStatus();
}

fs::path SpillFolder::PathOf(const PageKey& key) const { return path_ / FileName(key); }

int64_t SpillFolder::bytes() const {
  const std::lock_guard lock(mutex_);
  return files_.bytes();
}

int64_t SpillFolder::Capacity(int64_t file_bytes) const {
  return most_bytes_ / RoundUp(file_bytes, kBlockBytes);
}

bool SpillFolder::Has(const PageKey& key) const {
  const std::lock_guard lock(mutex_);
  return files_.Has(key);
}

bool SpillFolder::Touch(const PageKey& key) {
  const std::lock_guard lock(mutex_);
  if (files_.Touch(key) == nullptr) return false;
  Post({Action::kTouch, key});
  return true;
}

SpillFolder::Contents SpillFolder::Read(const PageKey& key, int64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    const Contents* unwritten = files_.Find(key);
    if (unwritten != nullptr && *unwritten != nullptr) return *unwritten;
  }
  const StatusOr<File> file = File::Open(PathOf(key));
  if (!file.ok() || file->size() != bytes) return nullptr;
  auto contents = std::make_shared<std::vector<std::byte>>(bytes);
  return file->ReadAt(0, *contents).ok() ? contents : nullptr;
}

bool SpillFolder::Write(const PageKey& key, Contents contents) {
  const int64_t bytes = RoundUp<int64_t>(std::ssize(*contents), kBlockBytes);
  const std::lock_guard lock(mutex_);
  if (bytes > most_bytes_ || unwritten_bytes_ >= kMostUnwrittenBytes || files_.Has(key)) {
    return false;
  }
  MakeRoom(bytes);
  files_.Add(key, bytes, contents);
  unwritten_bytes_ += std::ssize(*contents);
  Post({Action::kWrite, key, std::move(contents)});
  return true;
}

bool SpillFolder::WaitForRoom(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return unwritten_bytes_ < kMostUnwrittenBytes; });
  return std::chrono::steady_clock::now() < deadline;
}

void SpillFolder::Remove(const PageKey& key) {
  const std::lock_guard lock(mutex_);
  if (!files_.Has(key)) return;
  files_.Erase(key);
  Post({Action::kRemove, key});
}

void SpillFolder::Post(Job job) {
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

void SpillFolder::MakeRoom(int64_t bytes) {
  while (files_.bytes() + bytes > most_bytes_) {
    Post({Action::kRemove, files_.oldest()});
    files_.Erase(files_.oldest());
  }
}

void SpillFolder::Work() {
  pthread_setname_np(pthread_self(), "rw-spill");
  bool failing = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    const Status status = Do(job);
    if (!status.ok() && !failing) LogWarning("{}", Message(status));
    lock.lock();
    if (job.action != Action::kWrite) continue;
    failing = !status.ok();
    unwritten_bytes_ -= std::ssize(*job.contents);
    if (Contents* held = files_.Find(job.key); held != nullptr && *held == job.contents) {
      *held = nullptr;
      if (failing) files_.Erase(job.key);
    }
    changed_.notify_all();
  }
}

Status SpillFolder::Do(const Job& job) const {
  const fs::path path = PathOf(job.key);
  std::error_code ignored;
  if (job.action == Action::kRemove) {
    fs::remove(path, ignored);
    return OkStatus();
  }
  if (job.action == Action::kWrite) RW_RETURN_IF_ERROR(WritePrivately(path, *job.contents));
  // The next process reads the order of use from these times. The kernel's own are too coarse.
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return OkStatus();
}

}  // namespace ropewalk
