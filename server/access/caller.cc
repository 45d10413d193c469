#include "server/access/caller.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <utility>

#include "base/retry_hint.h"
#include "server/access/limits.h"

namespace ropewalk::server::access {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;

std::mt19937_64 FreshGenerator() {
  std::random_device entropy;
  std::seed_seq seed = {entropy(), entropy(), entropy(), entropy()};
  return std::mt19937_64(seed);
}

}  // namespace

std::string RequestId(std::string_view given) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_.:/+=").find(c) != std::string_view::npos;
  };
  if (!given.empty() && given.size() <= kMaxRequestIdBytes && std::ranges::all_of(given, plain)) {
    return std::string(given);
  }
  static thread_local std::mt19937_64 random = FreshGenerator();
  return fmt::format("{:016x}{:016x}", random(), random());
}

std::string_view ValidTraceparent(std::string_view header) {
  constexpr std::string_view kShape = "vv-tttttttttttttttttttttttttttttttt-pppppppppppppppp-ff";
  if (header.size() < kShape.size() || header.starts_with("ff")) return {};
  // A later version may add fields.
  if (header.size() > kShape.size() && (header.starts_with("00") || header[kShape.size()] != '-')) {
    return {};
  }
  bool has_trace = false;
  bool has_parent = false;
  for (size_t i = 0; i < kShape.size(); ++i) {
    const char c = header[i];
    if (kShape[i] == '-' ? c != '-' : !absl::ascii_isxdigit(c) || absl::ascii_isupper(c)) return {};
    has_trace |= kShape[i] == 't' && c != '0';
    has_parent |= kShape[i] == 'p' && c != '0';
  }
  return has_trace && has_parent ? header.substr(0, kShape.size()) : std::string_view();
}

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

}  // namespace ropewalk::server::access
