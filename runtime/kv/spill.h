// Moves pages between the device's pool and the stores.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/kv/page_pool.h"
#include "runtime/kv/store/page_store.h"

namespace ropewalk::kv {

// Of a record, which is "RWKV", this version, a checksum of the rest, the PageLabel, and the page
// in the form that all devices read. A record of another version is a miss.
inline constexpr uint32_t kSpillVersion = 1;

struct SpillOptions {
  std::vector<std::shared_ptr<store::PageStore>> stores;  // the quickest first
  int64_t page_bytes = 0;
  // Both take the label's group. False if the device has failed, and the bytes mean nothing.
  std::function<bool(int, PageId, std::span<std::byte>)> download;
  std::function<void(int, std::span<const std::byte>, PageId)> upload;
  // Called on any thread when a read is done, which may be after the spill is gone.
  std::function<void()> on_read = [] {};
};

// A page on its way from a store.
struct PageRead {
  store::PageLabel label;
  std::atomic<bool> done = false;
  store::PageRecord record;  // once done; null if it was missing or damaged
};
using PageReads = std::vector<std::shared_ptr<const PageRead>>;

class Spill {
 public:
  explicit Spill(SpillOptions options) : options_(std::move(options)) {}

  // May be true of a record that then turns out to be damaged.
  bool Has(const store::PageLabel& label) const;
  // Returns whether the page was new, and is kept.
  bool Save(const store::PageLabel& label, PageId page);
  // Starts on the first label, and on as many more as the bound on all reads' memory allows.
  PageReads Read(std::span<const store::PageLabel> labels);
  void Restore(const PageRead& read, PageId page) const;
  void Remove(const store::PageLabel& label);

  // Writes the pool's most recently used pages to the stores that last, for a few seconds at most.
  void SaveForRestart(const PagePool& pool);

 private:
  int64_t RecordBytes() const;
  store::PageRecord MakeRecord(const store::PageLabel& label, PageId page) const;
  std::shared_ptr<const PageRead> StartRead(const store::PageLabel& label);

  SpillOptions options_;
  // Sequences that want the same page share one read.
  std::unordered_map<store::PageLabel, std::weak_ptr<const PageRead>, store::PageHash> reads_;
};

}  // namespace ropewalk::kv
