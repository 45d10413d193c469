#include "runtime/engine/mailbox.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ropewalk::engine {

void Doorbell::Ring() {
  const std::lock_guard lock(mutex_);
  rung_ = true;
  changed_.notify_one();
}

void Doorbell::WaitUntil(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return rung_; });
  rung_ = false;
}

EngineOutput Mailbox::Read() {
  const std::lock_guard lock(mutex_);
  reader_told_ = false;
  if (full_.exchange(false)) doorbell_->Ring();
  return std::exchange(unread_, {});
}

void Mailbox::Cancel() {
  if (!cancelled_.exchange(true)) doorbell_->Ring();
}

bool Mailbox::Post(EngineOutput output) {
  const std::lock_guard lock(mutex_);
  std::ranges::move(output.prompt, std::back_inserter(unread_.prompt));
  std::ranges::move(output.tokens, std::back_inserter(unread_.tokens));
  unread_.end = std::move(output.end);
  unread_.embedding = std::move(output.embedding);
  unread_.cached_tokens = output.cached_tokens;
  unread_.dropped_tokens = output.dropped_tokens;
  full_ = std::ssize(unread_.tokens) >= kMaxUnreadTokens;
  return !std::exchange(reader_told_, true);
}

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

}  // namespace ropewalk::engine
