#include "runtime/kv/spill.h"

#include <xxhash.h>

#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime/kv/spill_folder.h"

namespace ropewalk {
namespace {

constexpr std::chrono::seconds kMostTimeAtExit(5);

struct Header {
  std::array<char, 4> magic = {'R', 'W', 'K', 'V'};
  uint32_t version = kSpillVersion;
  uint64_t checksum = 0;
  PageLabel label;

  bool operator==(const Header&) const = default;
};

// What a sound record with this page starts with.
Header HeaderFor(const PageLabel& label, std::span<const std::byte> record) {
  const std::span<const std::byte> page = record.subspan(sizeof(Header));
  return {.checksum = XXH3_64bits_withSeed(page.data(), page.size(), label.Key().high),
          .label = label};
}

}  // namespace

Spill::Spill(SpillOptions options, std::shared_ptr<SpillFolder> folder)
    : options_(std::move(options)), folder_(std::move(folder)) {}

StatusOr<std::unique_ptr<Spill>> Spill::Open(SpillOptions options) {
  std::shared_ptr<SpillFolder> folder;
  if (!options.folder.empty()) {
    RW_ASSIGN_OR_RETURN(folder, SpillFolder::Open(options.folder, options.folder_bytes));
  }
  return std::unique_ptr<Spill>(new Spill(std::move(options), std::move(folder)));
}

int64_t Spill::RecordBytes() const { return options_.page_bytes + int64_t{sizeof(Header)}; }

int64_t Spill::folder_bytes() const { return folder_ != nullptr ? folder_->bytes() : 0; }

bool Spill::Has(const PageLabel& label) const {
  const PageKey key = label.Key();
  return memory_.Has(key) || (folder_ != nullptr && folder_->Has(key));
}

Spill::Record Spill::MakeRecord(const PageLabel& label, PageId page) const {
  auto record = std::make_shared<std::vector<std::byte>>(RecordBytes());
  if (!options_.download(page, std::span(*record).subspan(sizeof(Header)))) return nullptr;
  const Header header = HeaderFor(label, *record);
  std::memcpy(record->data(), &header, sizeof(header));
  return record;
}

bool Spill::Save(const PageLabel& label, PageId page) {
  const PageKey key = label.Key();
  const bool to_memory = RecordBytes() <= options_.memory_bytes && memory_.Touch(key) == nullptr;
  const bool to_folder = folder_ != nullptr && !folder_->Touch(key);
  const Record record = to_memory || to_folder ? MakeRecord(label, page) : nullptr;
  if (record == nullptr) return false;
  if (to_memory) {
    while (memory_.bytes() + RecordBytes() > options_.memory_bytes) memory_.Erase(memory_.oldest());
    memory_.Add(key, RecordBytes(), record);
  }
  return (to_folder && folder_->Write(key, record)) || to_memory;
}

Spill::Record Spill::Read(const PageLabel& label) {
  const PageKey key = label.Key();
  const Record* in_memory = memory_.Touch(key);
  Record record = in_memory != nullptr ? *in_memory : nullptr;
  if (folder_ != nullptr && folder_->Touch(key) && record == nullptr) {
    record = folder_->Read(key, RecordBytes());
  }
  if (record != nullptr && std::ssize(*record) == RecordBytes()) {
    Header header;
    std::memcpy(&header, record->data(), sizeof(header));
    if (header == HeaderFor(label, *record)) return record;
  }
  memory_.Erase(key);
  if (folder_ != nullptr) folder_->Remove(key);
  return nullptr;
}

void Spill::Restore(const Record& record, PageId page) const {
  options_.upload(std::span(*record).subspan(sizeof(Header)), page);
}

void Spill::SaveForRestart(const PagePool& pool) {
  if (folder_ == nullptr) return;
  const auto deadline = std::chrono::steady_clock::now() + kMostTimeAtExit;
  std::vector<PageKey> saved;
  for (const PageId page : pool.CachedNewestFirst()) {
    if (std::ssize(saved) >= folder_->Capacity(RecordBytes())) break;
    const PageKey key = pool.label(page).Key();
    if (!folder_->Touch(key)) {
      const Record record = MakeRecord(pool.label(page), page);
      if (record == nullptr || !folder_->WaitForRoom(deadline)) break;
      folder_->Write(key, record);
    }
    saved.push_back(key);
  }
  // The best pages were written first, in case time ran out, but must count as the newest.
  for (; !saved.empty(); saved.pop_back()) folder_->Touch(saved.back());
}

}  // namespace ropewalk
