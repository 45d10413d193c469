#include "server/tensor/handle_store.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "server/access/limits.h"

namespace ropewalk::server::tensors {
namespace {

constexpr size_t kHandleBytes = 16;

}  // namespace

HandleStore::HandleStore(std::chrono::milliseconds lease)
    : lease_(lease), reaper_([this](const std::stop_token& stop) { DropExpired(stop); }) {}

HandleStore::Entry* HandleStore::FindAndRenew(const std::string& handle, std::string_view owner) {
  const auto found = entries_.find(handle);
  if (found == entries_.end() || found->second.owner != owner) return nullptr;
  found->second.expiry = Clock::now() + lease_;
  return &found->second;
}

size_t HandleStore::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

int64_t HandleStore::expired() const {
  const std::lock_guard lock(mutex_);
  return expired_;
}

StatusOr<std::string> HandleStore::NewHandle() {
  if (random_left_ < kHandleBytes) {
    if (getentropy(random_.data(), random_.size()) != 0) {
      return Internal("the system gave no random bytes: error {}", errno);
    }
    random_left_ = random_.size();
  }
  constexpr char kDigits[] = "0123456789abcdef";
  std::string handle(2 * kHandleBytes, '0');
  for (size_t at = 0; at < handle.size(); at += 2) {
    const uint8_t byte = random_[--random_left_];
    handle[at] = kDigits[byte >> 4];
    handle[at + 1] = kDigits[byte & 15];
  }
  return handle;
}

void HandleStore::DropExpired(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "tensor-leases");
  while (!stop.stop_requested()) {
    std::vector<Object> dropped;  // outlives the lock
    std::unique_lock lock(mutex_);
    never_.wait_for(lock, stop, lease_ / 8, [] { return false; });
    const Clock::time_point now = Clock::now();
    for (auto at = entries_.begin(); at != entries_.end();) {
      if (at->second.expiry > now) {
        ++at;
        continue;
      }
      dropped.push_back(std::move(at->second.object));
      places_.GiveBack(at->second.holder, 1);
      at = entries_.erase(at);
    }
    expired_ += std::ssize(dropped);
  }
}

StatusOr<std::vector<std::string>> Handles::Add(std::vector<Object> objects) const {
  const auto expiry = Clock::now() + store_->lease_;
  std::vector<std::string> handles(objects.size());
  const std::lock_guard lock(store_->mutex_);
  if (std::ssize(objects) > store_->places_.RoomFor(holder_)) {
    return ResourceExhausted("{} more handles would pass {}the limit of {}; free some",
                             objects.size(), holder_.empty() ? "" : "this API key's share of ",
                             HandleStore::kMaxHandles);
  }
  for (std::string& handle : handles) {
    RW_ASSIGN_OR_RETURN(handle, store_->NewHandle());
  }
  for (size_t i = 0; i < objects.size(); ++i) {
    store_->entries_.emplace(handles[i],
                             HandleStore::Entry{std::move(objects[i]), owner_, holder_, expiry});
  }
  store_->places_.Force(holder_, std::ssize(objects));
  return handles;
}

StatusOr<std::string> Handles::Add(Object object) const {
  RW_ASSIGN_OR_RETURN(std::vector<std::string> handles, Add(std::vector{std::move(object)}));
  return std::move(handles[0]);
}

template <typename T>
StatusOr<T> Handles::Find(const std::string& handle, const char* kind) const {
  const std::lock_guard lock(store_->mutex_);
  const HandleStore::Entry* entry = store_->FindAndRenew(handle, owner_);
  if (entry == nullptr) {
    return NotFound(
        "no {} has the handle \"{}\"; it was freed, went unused for {} s, or is "
        "another server's or another key's",
        kind, Excerpt(handle, 40), lease_seconds());
  }
  if (const T* object = std::get_if<T>(&entry->object)) return *object;
  return InvalidArgument("the handle \"{}\" is no {}'s", handle, kind);
}

StatusOr<tensor::Tensor> Handles::FindTensor(const std::string& handle) const {
  return Find<tensor::Tensor>(handle, "tensor");
}

StatusOr<ExecutablePtr> Handles::FindExecutable(const std::string& handle) const {
  return Find<ExecutablePtr>(handle, "executable");
}

bool Handles::Renew(const std::string& handle) const {
  const std::lock_guard lock(store_->mutex_);
  return store_->FindAndRenew(handle, owner_) != nullptr;
}

bool Handles::Free(const std::string& handle) const {
  std::unique_lock lock(store_->mutex_);
  if (store_->FindAndRenew(handle, owner_) == nullptr) return false;
  const auto node = store_->entries_.extract(handle);
  store_->places_.GiveBack(node.mapped().holder, 1);
  lock.unlock();  // giving memory back can be slow
  return true;
}

}  // namespace ropewalk::server::tensors
