#include <utility>

#include "runtime/kv/store/page_store.h"
#include "runtime/kv/store/recency_list.h"

namespace ropewalk::kv::store {
namespace {

class MemoryStore final : public PageStore {
 public:
  explicit MemoryStore(int64_t most_bytes) : most_bytes_(most_bytes) {}

  int64_t bytes() const override { return records_.bytes(); }
  int64_t Capacity(int64_t record_bytes) const override { return most_bytes_ / record_bytes; }
  bool lasts() const override { return false; }
  bool Has(const PageKey& key) const override { return records_.Has(key); }
  bool Touch(const PageKey& key) override { return records_.Touch(key) != nullptr; }
  void Remove(const PageKey& key) override { records_.Erase(key); }

  void Read(const PageKey& key, int64_t bytes, OnRead done) override {
    const PageRecord* record = records_.Find(key);
    done(record != nullptr && std::ssize(**record) == bytes ? *record : nullptr);
  }

  bool Write(const PageKey& key, PageRecord record) override {
    const int64_t bytes = std::ssize(*record);
    if (bytes > most_bytes_ || Has(key)) return false;
    while (records_.bytes() + bytes > most_bytes_) records_.Erase(records_.oldest());
    records_.Add(key, bytes, std::move(record));
    return true;
  }

 private:
  const int64_t most_bytes_;
  RecencyList records_;
};

}  // namespace

std::shared_ptr<PageStore> MakeMemoryStore(int64_t most_bytes) {
  return std::make_shared<MemoryStore>(most_bytes);
}

}  // namespace ropewalk::kv::store
