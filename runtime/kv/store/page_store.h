// Where pages are kept outside the pool.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "base/status.h"
#include "runtime/kv/store/page_label.h"

namespace ropewalk::kv::store {

using PageRecord = std::shared_ptr<const std::vector<std::byte>>;

// Holds records by key, within a bound for which the least recently used make room. Only
// WaitForRoom waits for a disk or a network.
class PageStore {
 public:
  using OnRead = std::function<void(PageRecord)>;

  virtual ~PageStore() = default;

  virtual int64_t bytes() const = 0;
  // How many records of this size fit.
  virtual int64_t Capacity(int64_t record_bytes) const = 0;
  // Whether a later process finds its records.
  virtual bool lasts() const = 0;

  virtual bool Has(const PageKey& key) const = 0;
  // Marks a record as just used. Returns whether there is one.
  virtual bool Touch(const PageKey& key) = 0;
  // Calls `done` once, now or on another thread, with null unless there is a record of this size.
  virtual void Read(const PageKey& key, int64_t bytes, OnRead done) = 0;
  // Returns false, and does nothing, if the record cannot fit or the store is too far behind.
  virtual bool Write(const PageKey& key, PageRecord record) = 0;
  // Waits until it is not too far behind. Returns false after the deadline.
  virtual bool WaitForRoom(std::chrono::steady_clock::time_point /*deadline*/) { return true; }
  virtual void Remove(const PageKey& key) = 0;
};

// For one thread.
std::shared_ptr<PageStore> MakeMemoryStore(int64_t most_bytes);

// One file for each key; files with other names are left alone. It makes the folder if need be.
// Those who open the same folder share one thread-safe store, and its bound. The last to let go
// finishes the writes.
StatusOr<std::shared_ptr<PageStore>> OpenFolderStore(const std::filesystem::path& path,
                                                     int64_t most_bytes);

}  // namespace ropewalk::kv::store
