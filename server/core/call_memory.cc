#include "server/core/call_memory.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/retry_hint.h"
#include "server/core/limits.h"

namespace ropewalk {

struct CallMemory::Account {
  Account(std::shared_ptr<Shares> budget, std::string holder)
      : budget(std::move(budget)), holder(std::move(holder)) {}
  ~Account() {
    if (taken > 0) budget->GiveBack(holder, taken);
  }

  // Needs the lock. Taking in steps keeps a stream's tokens away from the budget's own lock.
  Status GrowTo(int64_t bytes) {
    if (bytes > taken + kFreeBytes) {
      const int64_t wanted = (bytes - 1) / kFreeBytes * kFreeBytes;
      const int64_t spare = bytes > kSmallBytes ? budget->limit() / 4 : 0;
      if (!budget->Take(holder, wanted - taken, spare)) return NoRoom(bytes, spare);
      taken = wanted;
    }
    used = std::max(used, bytes);
    return OkStatus();
  }

  Status NoRoom(int64_t bytes, int64_t spare) const {
    const int64_t most = (budget->limit() - spare) / (holder.empty() ? 1 : 2);
    if (bytes > most) {
      return ResourceExhausted(
          "this call needs over {} MiB of memory, which is all that one may take; ask for less, or "
          "raise --request-memory",
          most >> 20);
    }
    return WithRetryHint(
        ResourceExhausted(
            "open calls hold {} MiB of memory{}; retry later or raise --request-memory",
            budget->HeldBy(holder) >> 20, ShareNote(holder)),
        kOverloadRetryHint);
  }

  const std::shared_ptr<Shares> budget;
  const std::string holder;
  std::mutex mutex;
  int64_t used = 0;
  int64_t taken = 0;
};

CallMemory::CallMemory(std::shared_ptr<Shares> budget, std::string holder)
    : account_(std::make_shared<Account>(std::move(budget), std::move(holder))) {}

Status CallMemory::Hold(int64_t bytes) const {
  if (account_ == nullptr) return OkStatus();
  const std::lock_guard lock(account_->mutex);
  return account_->GrowTo(account_->used + bytes);
}

Status CallMemory::GrowTo(int64_t bytes) const {
  if (account_ == nullptr) return OkStatus();
  const std::lock_guard lock(account_->mutex);
  return account_->GrowTo(bytes);
}

CallMemory CallMemory::Part() const {
  return account_ != nullptr ? CallMemory(account_->budget, account_->holder) : CallMemory();
}

}  // namespace ropewalk
