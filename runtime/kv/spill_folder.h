// A folder of bounded size with one file for each key. The least recently used files make room.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/status.h"
#include "runtime/kv/recency_list.h"

namespace ropewalk {

// Thread-safe. Changes reach the disk in order, on a thread of its own. Files with other names than
// its own are left alone.
class SpillFolder {
 public:
  using Contents = std::shared_ptr<const std::vector<std::byte>>;

  // Makes the folder if need be. Those who open the same folder share one object, and its bound.
  static StatusOr<std::shared_ptr<SpillFolder>> Open(const std::filesystem::path& path,
                                                     int64_t most_bytes);
  // Finishes the writes.
  ~SpillFolder();

  int64_t bytes() const;
  // How many files of this size fit.
  int64_t Capacity(int64_t file_bytes) const;
  bool Has(const PageKey& key) const;
  // Marks a file as just used. Returns whether there is one.
  bool Touch(const PageKey& key);
  // Null unless there is a file of this size.
  Contents Read(const PageKey& key, int64_t bytes);
  // Returns false, and does nothing, if the file cannot fit or the disk is too far behind.
  bool Write(const PageKey& key, Contents contents);
  // Waits until the disk is not too far behind.
  bool WaitForRoom(std::chrono::steady_clock::time_point deadline);
  void Remove(const PageKey& key);

 private:
  enum class Action { kWrite, kTouch, kRemove };
  struct Job {
    Action action;
    PageKey key;
    Contents contents;
  };

  SpillFolder(std::filesystem::path path, int64_t most_bytes);

  Status Scan();
  std::filesystem::path PathOf(const PageKey& key) const;
  // These two need the lock.
  void Post(Job job);
  void MakeRoom(int64_t bytes);
  void Work();
  Status Do(const Job& job) const;

  const std::filesystem::path path_;
  const int64_t most_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // A file's contents stay here until they are written.
  RecencyList<Contents> files_;
  std::deque<Job> jobs_;
  int64_t unwritten_bytes_ = 0;
  bool closing_ = false;
  std::thread writer_;
};

}  // namespace ropewalk
