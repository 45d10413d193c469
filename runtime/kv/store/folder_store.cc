#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/task_pool.h"
#include "runtime/kv/store/page_store.h"
#include "runtime/kv/store/recency_list.h"

namespace ropewalk::kv::store {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostUnwrittenBytes = 64 << 20;
constexpr int64_t kBlockBytes = 4096;
constexpr int kReadThreads = 4;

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

class FolderStore final : public PageStore {
 public:
  FolderStore(fs::path path, int64_t most_bytes)
      : path_(std::move(path)), most_bytes_(most_bytes) {}

  Status Scan();

  int64_t Capacity(int64_t record_bytes) const override {
    return most_bytes_ / RoundUp(record_bytes, kBlockBytes);
  }
  bool lasts() const override { return true; }

  int64_t bytes() const override {
    const std::lock_guard lock(mutex_);
    return files_.bytes();
  }

  bool Has(const PageKey& key) const override {
    const std::lock_guard lock(mutex_);
    return files_.Has(key);
  }

  bool Touch(const PageKey& key) override {
    const std::lock_guard lock(mutex_);
    if (files_.Touch(key) == nullptr) return false;
    writer_.Post([this, key] { Stamp(key); });
    return true;
  }

  void Read(const PageKey& key, int64_t bytes, OnRead done) override {
    readers_.Post([this, key, bytes, done = std::move(done)] { done(ReadNow(key, bytes)); });
  }

  bool Write(const PageKey& key, PageRecord record) override {
    const int64_t bytes = RoundUp<int64_t>(std::ssize(*record), kBlockBytes);
    const std::lock_guard lock(mutex_);
    if (bytes > most_bytes_ || unwritten_bytes_ >= kMostUnwrittenBytes || files_.Has(key)) {
      return false;
    }
    MakeRoom(bytes);
    files_.Add(key, bytes, record);
    unwritten_bytes_ += std::ssize(*record);
    writer_.Post([this, key, record = std::move(record)] { WriteNow(key, record); });
    return true;
  }

  bool WaitForRoom(std::chrono::steady_clock::time_point deadline) override {
    std::unique_lock lock(mutex_);
    written_.wait_until(lock, deadline, [&] { return unwritten_bytes_ < kMostUnwrittenBytes; });
    return std::chrono::steady_clock::now() < deadline;
  }

  void Remove(const PageKey& key) override {
    const std::lock_guard lock(mutex_);
    if (files_.Has(key)) Delete(key);
  }

 private:
  fs::path PathOf(const PageKey& key) const { return path_ / FileName(key); }

  // These two need the lock.
  void Delete(PageKey key) {
    files_.Erase(key);
    writer_.Post([this, key] { unlink(PathOf(key).c_str()); });
  }
  void MakeRoom(int64_t bytes) {
    while (files_.bytes() + bytes > most_bytes_) Delete(files_.oldest());
  }

  // The next process reads the order of use from these times. The kernel's own are too coarse.
  void Stamp(const PageKey& key) const {
    std::error_code ignored;
    fs::last_write_time(PathOf(key), fs::file_time_type::clock::now(), ignored);
  }

  PageRecord ReadNow(const PageKey& key, int64_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      const PageRecord* unwritten = files_.Find(key);
      if (unwritten != nullptr && *unwritten != nullptr) return *unwritten;
    }
    const StatusOr<File> file = File::Open(PathOf(key));
    if (!file.ok() || file->size() != bytes) return nullptr;
    auto record = std::make_shared<std::vector<std::byte>>(bytes);
    return file->ReadAt(0, *record).ok() ? record : nullptr;
  }

  void WriteNow(const PageKey& key, const PageRecord& record) {
    const Status status = WritePrivately(PathOf(key), *record);
    if (status.ok()) Stamp(key);
    if (!status.ok() && !failing_) LogWarning("{}", Message(status));
    failing_ = !status.ok();
    const std::lock_guard lock(mutex_);
    unwritten_bytes_ -= std::ssize(*record);
    if (PageRecord* held = files_.Find(key); held != nullptr && *held == record) {
      *held = nullptr;
      if (failing_) files_.Erase(key);
    }
    written_.notify_all();
  }

  const fs::path path_;
  const int64_t most_bytes_;
  bool failing_ = false;  // the writer's own

  mutable std::mutex mutex_;
  std::condition_variable written_;
  RecencyList files_;  // a file's record stays here until it is written
  int64_t unwritten_bytes_ = 0;

  // One thread, so that changes reach the disk in order. Reads do not queue behind them.
  TaskPool writer_{"rw-spill", 1};
  TaskPool readers_{"rw-restore", kReadThreads};
};

Status FolderStore::Scan() {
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

}  // namespace

StatusOr<std::shared_ptr<PageStore>> OpenFolderStore(const fs::path& path, int64_t most_bytes) {
  std::error_code error;
  if (fs::create_directories(path, error)) chmod(path.c_str(), S_IRWXU);
  if (error) return CannotWrite(path, error.value());
  const fs::path real = fs::canonical(path, error);
  if (error) return CannotWrite(path, error.value());
  if (access(real.c_str(), W_OK | X_OK) != 0) return CannotWrite(path, errno);

  static std::mutex mutex;
  static std::map<fs::path, std::weak_ptr<FolderStore>> open;
  const std::lock_guard lock(mutex);
  std::shared_ptr<FolderStore> folder = open[real].lock();
  if (folder != nullptr) return folder;
  folder = std::make_shared<FolderStore>(real, most_bytes);
  RW_RETURN_IF_ERROR(folder->Scan());
  open[real] = folder;
  return folder;
}

}  // namespace ropewalk::kv::store
