// Keeps evicted pages in host memory, in a folder, or in both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/kv/page_pool.h"
#include "runtime/kv/recency_list.h"

namespace ropewalk {

class SpillFolder;

// Of the record's format. A record of another version is a miss.
inline constexpr uint32_t kSpillVersion = 1;

struct SpillOptions {
  int64_t memory_bytes = 0;
  std::string folder;  // optional
  int64_t folder_bytes = 0;

  int64_t page_bytes = 0;
  // False if the device has failed, and the bytes mean nothing.
  std::function<bool(PageId, std::span<std::byte>)> download;
  std::function<void(std::span<const std::byte>, PageId)> upload;
};

class Spill {
 public:
  // "RWKV", the version, a checksum of the rest, the PageLabel, and the page as the device had it.
  using Record = std::shared_ptr<const std::vector<std::byte>>;

  static StatusOr<std::unique_ptr<Spill>> Open(SpillOptions options);

  // May be true of a file that then turns out to be damaged.
  bool Has(const PageLabel& label) const;
  // Returns whether the page was new, and is kept. It never waits for the disk.
  bool Save(const PageLabel& label, PageId page);
  // Null if the record is missing or damaged. A damaged one is removed.
  Record Read(const PageLabel& label);
  void Restore(const Record& record, PageId page) const;

  // Writes the pool's most recently used pages to the folder, for a few seconds at most.
  void SaveForRestart(const PagePool& pool);

  int64_t memory_bytes() const { return memory_.bytes(); }
  int64_t folder_bytes() const;

 private:
  Spill(SpillOptions options, std::shared_ptr<SpillFolder> folder);

  int64_t RecordBytes() const;
  Record MakeRecord(const PageLabel& label, PageId page) const;

  SpillOptions options_;
  RecencyList<Record> memory_;
  std::shared_ptr<SpillFolder> folder_;
};

}  // namespace ropewalk
