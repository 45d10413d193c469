#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk {

namespace graph {
class Executable;
}

using ExecutablePtr = std::shared_ptr<const graph::Executable>;

// Tensors and executables under random names, each dropped once it has gone unused for a lease.
// Thread-safe. What a caller has found stays valid however the handle ends.
class HandleStore {
 public:
  using Object = std::variant<tensor::Tensor, ExecutablePtr>;

  static constexpr size_t kMaxHandles = size_t{1} << 18;

  explicit HandleStore(std::chrono::milliseconds lease);

  // Stores all or none.
  StatusOr<std::vector<std::string>> Add(std::vector<Object> objects);
  StatusOr<std::string> Add(Object object);

  // These three renew the lease.
  StatusOr<tensor::Tensor> FindTensor(const std::string& handle);
  StatusOr<ExecutablePtr> FindExecutable(const std::string& handle);
  bool Renew(const std::string& handle);

  // False if it was gone already.
  bool Free(const std::string& handle);

  double lease_seconds() const { return std::chrono::duration<double>(lease_).count(); }
  size_t size() const;
  int64_t expired() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Object object;
    Clock::time_point expiry;
  };

  template <typename T>
  StatusOr<T> Find(const std::string& handle, const char* kind);
  StatusOr<std::string> NewHandle();
  void DropExpired(const std::stop_token& stop);

  const std::chrono::milliseconds lease_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  int64_t expired_ = 0;
  std::array<uint8_t, 256> random_{};  // one system call serves many handles
  size_t random_left_ = 0;
  std::condition_variable_any never_;
  std::jthread reaper_;
};

}  // namespace ropewalk
