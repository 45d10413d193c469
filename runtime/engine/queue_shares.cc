#include "runtime/engine/queue_shares.h"

namespace ropewalk {

Status QueueShares::Enter(const std::string& tenant, int64_t tokens) {
  const int places_left = max_sequences_ + max_queue_ - total_.requests;
  if (places_left <= 0) {
    return ResourceExhausted(
        "the queue is full, with {} requests waiting; retry later or raise --max-queue",
        max_queue_);
  }
  const auto found = tenant.empty() ? open_.end() : open_.find(tenant);
  const Held own = found != open_.end() ? found->second : Held{};
  if (own.requests > 0 && own.requests - max_sequences_ / std::ssize(open_) >= places_left) {
    return ResourceExhausted(
        "this API key has {} requests open, which is its share of the queue; retry later or "
        "raise --max-queue",
        own.requests);
  }
  if (total_.requests > 0 && total_.tokens + own.tokens + tokens > max_tokens_) {
    return ResourceExhausted("{} requests with {} tokens are waiting; try again later",
                             total_.requests, total_.tokens);
  }
  for (Held* held : {&open_[tenant], &total_}) *held = {held->requests + 1, held->tokens + tokens};
  return OkStatus();
}

void QueueShares::Leave(const std::string& tenant, int64_t tokens) {
  for (Held* held : {&open_[tenant], &total_}) *held = {held->requests - 1, held->tokens - tokens};
  if (open_[tenant].requests == 0) open_.erase(tenant);
}

}  // namespace ropewalk
