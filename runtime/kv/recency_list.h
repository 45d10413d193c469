#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

#include "runtime/kv/page_label.h"

namespace ropewalk {

// Values of known size, by key and in order of use.
template <typename Value>
class RecencyList {
 public:
  int64_t bytes() const { return bytes_; }
  bool Has(const PageKey& key) const { return index_.contains(key); }
  PageKey oldest() const { return entries_.front().key; }

  Value* Find(const PageKey& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &found->second->value;
  }

  // Finds a value and makes it the newest.
  Value* Touch(const PageKey& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->value;
  }

  // The key must be new.
  void Add(const PageKey& key, int64_t bytes, Value value) {
    index_.emplace(key, entries_.insert(entries_.end(), {key, bytes, std::move(value)}));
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
    Value value;
  };

  std::list<Entry> entries_;
  std::unordered_map<PageKey, typename std::list<Entry>::iterator, PageHash> index_;
  int64_t bytes_ = 0;
};

}  // namespace ropewalk
