#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "runtime/kv/store/page_store.h"

namespace ropewalk {

// A folder store that calls `delay` on its own thread before it hands over what it has read.
class SlowStore final : public kv::store::PageStore {
 public:
  SlowStore(const std::string& folder, std::function<void()> delay)
      : folder_(kv::store::OpenFolderStore(folder, int64_t{1} << 30).value()),
        delay_(std::move(delay)) {}

  void Read(const kv::store::PageKey& key, int64_t bytes, OnRead done) override {
    folder_->Read(key, bytes, [delay = delay_, done](kv::store::PageRecord record) {
      delay();
      done(std::move(record));
    });
  }

  int64_t bytes() const override { return folder_->bytes(); }
  int64_t Capacity(int64_t record_bytes) const override { return folder_->Capacity(record_bytes); }
  bool lasts() const override { return true; }
  bool Has(const kv::store::PageKey& key) const override { return folder_->Has(key); }
  bool Touch(const kv::store::PageKey& key) override { return folder_->Touch(key); }
  bool Write(const kv::store::PageKey& key, kv::store::PageRecord record) override {
    return folder_->Write(key, record);
  }
  void Remove(const kv::store::PageKey& key) override { folder_->Remove(key); }

 private:
  std::shared_ptr<kv::store::PageStore> folder_;
  std::function<void()> delay_;
};

}  // namespace ropewalk
