#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

#include "runtime/kv/store/page_store.h"

namespace ropewalk::kv::store {

// Records and what they count for, by key and in order of use.
class RecencyList {
 public:
  int64_t bytes() const { return bytes_; }
  bool Has(const PageKey& key) const { return index_.contains(key); }
  PageKey oldest() const { return entries_.front().key; }

  PageRecord* Find(const PageKey& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &found->second->record;
  }

  // Finds a record and makes it the newest.
  PageRecord* Touch(const PageKey& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->record;
  }

  // The key must be new.
  void Add(const PageKey& key, int64_t bytes, PageRecord record) {
    index_.emplace(key, entries_.insert(entries_.end(), {key, bytes, std::move(record)}));
    bytes_ += bytes;
  }

  void Erase(const PageKey& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    bytes_ -= found->second->bytes;
    entries_.erase(found->second);
    index_.erase(found);
  }

 private:
  struct Entry {
    PageKey key;
    int64_t bytes;
    PageRecord record;
  };

  std::list<Entry> entries_;
  std::unordered_map<PageKey, std::list<Entry>::iterator, PageHash> index_;
  int64_t bytes_ = 0;
};

}  // namespace ropewalk::kv::store
