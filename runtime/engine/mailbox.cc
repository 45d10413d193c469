#include "runtime/engine/mailbox.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ropewalk {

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

}  // namespace ropewalk
