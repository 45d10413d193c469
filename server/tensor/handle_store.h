#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/shares.h"
#include "base/status.h"
#include "base/system.h"
#include "runtime/tensor/tensor.h"
#include "server/access/caller.h"

namespace ropewalk::tensor::graph {
class Executable;
}

namespace ropewalk::server::tensors {

using ExecutablePtr = std::shared_ptr<const tensor::graph::Executable>;

// Tensors and executables under random names, each dropped once it has gone unused for a lease.
// Thread-safe. What a caller has found stays valid however the handle ends.
class HandleStore {
 public:
  using Object = std::variant<tensor::Tensor, ExecutablePtr>;

  static constexpr size_t kMaxHandles = size_t{1} << 18;

  explicit HandleStore(std::chrono::milliseconds lease);

  double lease_seconds() const { return std::chrono::duration<double>(lease_).count(); }
  size_t size() const;
  int64_t expired() const;

 private:
  friend class Handles;
  struct Entry {
    Object object;
    std::string owner;
    std::string holder;
    Clock::time_point expiry;
  };

  // Needs the lock. Null if the owner has no such handle.
  Entry* FindAndRenew(const std::string& handle, std::string_view owner);
  StatusOr<std::string> NewHandle();
  void DropExpired(const std::stop_token& stop);

  const std::chrono::milliseconds lease_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  Shares places_{kMaxHandles};
  int64_t expired_ = 0;
  std::array<uint8_t, 256> random_{};  // one system call serves many handles
  size_t random_left_ = 0;
  std::condition_variable_any never_;
  std::jthread reaper_;
};

// One tenant's part of a store. To it, another's handles do not exist. The store outlives it.
class Handles {
 public:
  using Object = HandleStore::Object;

  Handles(HandleStore& store, const access::Caller& caller)
      : store_(&store), owner_(caller.tenant), holder_(caller.holder) {}

  // Stores all or none.
  StatusOr<std::vector<std::string>> Add(std::vector<Object> objects) const;
  StatusOr<std::string> Add(Object object) const;

  // These three renew the lease.
  StatusOr<tensor::Tensor> FindTensor(const std::string& handle) const;
  StatusOr<ExecutablePtr> FindExecutable(const std::string& handle) const;
  bool Renew(const std::string& handle) const;

  // False if it was gone already.
  bool Free(const std::string& handle) const;

  double lease_seconds() const { return store_->lease_seconds(); }

 private:
  template <typename T>
  StatusOr<T> Find(const std::string& handle, const char* kind) const;

  HandleStore* store_;
  std::string owner_;
  std::string holder_;
};

}  // namespace ropewalk::server::tensors
