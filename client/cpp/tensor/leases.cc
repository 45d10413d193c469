#include "client/cpp/tensor/leases.h"

#include <algorithm>
#include <utility>

namespace ropewalk::remote {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kHandlesPerCall = 16'384;
// A dropped handle waits this long for another call to carry it.
constexpr std::chrono::milliseconds kPollInterval{100};
constexpr Seconds kRetryInterval{1};
constexpr Seconds kCallTimeout{10};
constexpr Seconds kCloseTimeout{1};

Leases::Handles TakeBatch(Leases::Handles& handles) {
  const auto first = handles.end() - std::min(handles.size(), kHandlesPerCall);
  Leases::Handles batch(std::make_move_iterator(first), std::make_move_iterator(handles.end()));
  handles.erase(first, handles.end());
  return batch;
}

}  // namespace

Leases::Leases(Calls calls)
    : calls_(std::move(calls)), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Leases::~Leases() {
  thread_.request_stop();
  thread_.join();
  Flush({.timeout = kCloseTimeout});
}

void Leases::Hold(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  if (held_.empty() && dropped_.empty()) changed_.notify_one();
  held_.insert(handle);
}

void Leases::Drop(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  held_.erase(handle);
  dropped_.push_back(handle);
}

Leases::Handles Leases::TakeDropped() {
  const std::lock_guard lock(mutex_);
  Handles handles = TakeBatch(dropped_);
  handles.insert(handles.end(), in_flight_.begin(), in_flight_.end());
  return handles;
}

void Leases::Flush(const CallOptions& options) {
  const std::lock_guard freeing(freeing_);
  const auto next_batch = [this] {
    const std::lock_guard lock(mutex_);
    in_flight_ = TakeBatch(dropped_);
    return !in_flight_.empty();
  };
  while (next_batch()) calls_.free(in_flight_, options);
}

void Leases::Run(const std::stop_token& stop) {
  Clock::time_point due;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [this] { return !held_.empty() || !dropped_.empty(); });
      changed_.wait_for(lock, stop, kPollInterval, [] { return false; });
    }
    if (stop.stop_requested()) return;
    if (const Clock::time_point now = Clock::now(); now >= due) {
      const Seconds wait = Renew({.timeout = kCallTimeout, .stop = stop});
      due = now + std::chrono::duration_cast<Clock::duration>(wait);
    }
    // A stop must not cancel this: the handles would be left to their leases.
    Flush({.timeout = kCloseTimeout});
  }
}

Seconds Leases::Renew(const CallOptions& options) {
  std::unique_lock lock(mutex_);
  Handles handles(held_.begin(), held_.end());
  lock.unlock();
  Seconds wait{0};
  while (!handles.empty()) {
    const StatusOr<Seconds> lease = calls_.renew(TakeBatch(handles), options);
    if (!lease.ok()) return kRetryInterval;
    wait = *lease / 4;
  }
  return wait;
}

}  // namespace ropewalk::remote
