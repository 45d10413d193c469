#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/shares.h"
#include "base/status.h"

namespace ropewalk {

// What a call makes the server hold, counted against its holder's share of --request-memory. Copies
// are one account, which gives everything back when the last is gone. Thread-safe.
class CallMemory {
 public:
  // An account's first bytes are free, and its owner pays for them: a call pays kCallBytes.
  static constexpr int64_t kFreeBytes = 4 << 10;
  static constexpr int64_t kCallBytes = 16 << 10;
  // Accounts over this size leave a quarter of the budget to those that are not.
  static constexpr int64_t kSmallBytes = 256 << 10;

  // One without a limit.
  CallMemory() = default;
  CallMemory(std::shared_ptr<Shares> budget, std::string holder);

  // Comes before the memory is taken. The error has a retry hint unless there never will be room.
  Status Hold(int64_t bytes) const;
  // Holds what it takes for the account to come to `bytes`.
  Status GrowTo(int64_t bytes) const;
  // A new account of the same holder, for what is let go before the call ends.
  CallMemory Part() const;

 private:
  struct Account;
  std::shared_ptr<Account> account_;
};

}  // namespace ropewalk
