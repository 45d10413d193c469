#include "runtime/engine/queue_shares.h"

namespace ropewalk {

Status QueueShares::Enter(const std::string& tenant) {
  const int places_left = max_sequences_ + max_queue_ - total_;
  if (places_left <= 0) {
    return ResourceExhausted(
        "the queue is full, with {} requests waiting; retry later or raise --max-queue",
        max_queue_);
  }
  if (const auto own = open_.find(tenant); own != open_.end() && !tenant.empty()) {
    const int beyond_share = own->second - max_sequences_ / static_cast<int>(open_.size());
    if (beyond_share >= places_left) {
      return ResourceExhausted(
          "this API key has {} requests open, which is its share of the queue; retry later or "
          "raise --max-queue",
          own->second);
    }
  }
  ++open_[tenant];
  ++total_;
  return OkStatus();
}

void QueueShares::Leave(const std::string& tenant) {
  if (--open_[tenant] == 0) open_.erase(tenant);
  --total_;
}

}  // namespace ropewalk
