#include "runtime/kv/spill.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

namespace ropewalk::kv {
namespace {

constexpr std::chrono::seconds kMostTimeAtExit(5);
constexpr int64_t kMostBytesInReads = 64 << 20;

struct Header {
  std::array<char, 4> magic = {'R', 'W', 'K', 'V'};
  uint32_t version = kSpillVersion;
  uint64_t checksum = 0;
  store::PageLabel label;

  bool operator==(const Header&) const = default;
};

// What a sound record with this page starts with.
Header HeaderFor(const store::PageLabel& label, std::span<const std::byte> record) {
  const std::span<const std::byte> page = record.subspan(sizeof(Header));
  return {.checksum = XXH3_64bits_withSeed(page.data(), page.size(), label.Key().high),
          .label = label};
}

bool IsSound(const store::PageLabel& label, std::span<const std::byte> record) {
  Header header;
  std::memcpy(&header, record.data(), sizeof(header));
  return header == HeaderFor(label, record);
}

}  // namespace

int64_t Spill::RecordBytes() const { return options_.page_bytes + int64_t{sizeof(Header)}; }

bool Spill::Has(const store::PageLabel& label) const {
  const store::PageKey key = label.Key();
  return std::ranges::any_of(options_.stores, [&](const auto& store) { return store->Has(key); });
}

store::PageRecord Spill::MakeRecord(const store::PageLabel& label, PageId page) const {
  auto record = std::make_shared<std::vector<std::byte>>(RecordBytes());
  if (!options_.download(label.group, page, std::span(*record).subspan(sizeof(Header))))
    return nullptr;
  const Header header = HeaderFor(label, *record);
  std::memcpy(record->data(), &header, sizeof(header));
  return record;
}

bool Spill::Save(const store::PageLabel& label, PageId page) {
  const store::PageKey key = label.Key();
  store::PageRecord record;
  bool kept = false;
  for (const auto& store : options_.stores) {
    if (store->Capacity(RecordBytes()) == 0 || store->Touch(key)) continue;
    if (record == nullptr) record = MakeRecord(label, page);
    if (record == nullptr) return false;
    kept |= store->Write(key, record);
  }
  return kept;
}

PageReads Spill::Read(std::span<const store::PageLabel> labels) {
  std::erase_if(reads_, [](const auto& entry) { return entry.second.expired(); });
  PageReads reads;
  for (const store::PageLabel& label : labels) {
    const bool full = std::ssize(reads_) * RecordBytes() >= kMostBytesInReads;
    if (full && !reads.empty() && !reads_.contains(label)) break;
    std::weak_ptr<const PageRead>& known = reads_[label];
    const std::shared_ptr<const PageRead> under_way = known.lock();
    known = reads.emplace_back(under_way != nullptr ? under_way : StartRead(label));
  }
  return reads;
}

std::shared_ptr<const PageRead> Spill::StartRead(const store::PageLabel& label) {
  const store::PageKey key = label.Key();
  store::PageStore* source = nullptr;
  for (const auto& store : options_.stores) {
    if (store->Touch(key) && source == nullptr) source = store.get();
  }
  auto read = std::make_shared<PageRead>();
  read->label = label;
  read->done = source == nullptr;
  if (source == nullptr) return read;
  source->Read(key, RecordBytes(), [read, on_read = options_.on_read](store::PageRecord record) {
    if (record != nullptr && IsSound(read->label, *record)) read->record = std::move(record);
    read->done = true;
    on_read();
  });
  return read;
}

void Spill::Restore(const PageRead& read, PageId page) const {
  options_.upload(read.label.group, std::span(*read.record).subspan(sizeof(Header)), page);
}

void Spill::Remove(const store::PageLabel& label) {
  reads_.erase(label);
  for (const auto& store : options_.stores) store->Remove(label.Key());
}

void Spill::SaveForRestart(const PagePool& pool) {
  const auto deadline = std::chrono::steady_clock::now() + kMostTimeAtExit;
  for (const auto& store : options_.stores) {
    if (!store->lasts()) continue;
    std::vector<store::PageKey> saved;
    for (const PageId page : pool.CachedNewestFirst()) {
      if (std::ssize(saved) >= store->Capacity(RecordBytes())) break;
      const store::PageKey key = pool.label(page).Key();
      if (!store->Touch(key)) {
        const store::PageRecord record = MakeRecord(pool.label(page), page);
        if (record == nullptr || !store->WaitForRoom(deadline)) break;
        store->Write(key, record);
      }
      saved.push_back(key);
    }
    // The best pages were written first, in case time ran out, but must count as the newest.
    for (; !saved.empty(); saved.pop_back()) store->Touch(saved.back());
  }
}

}  // namespace ropewalk::kv
