// Who makes a call, and the ids that tie it to their own logs and traces.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/shares.h"
#include "base/status.h"

namespace ropewalk::server::access {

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

enum class Role { kUser, kAdmin };

// What the keys file may allow a key. An admin's has it all.
struct Grants {
  bool weights = false;
  bool priority = false;  // its requests' priorities count against other tenants'

  static Grants All() { return {true, true}; }
};

struct Caller {
  std::string tenant;  // the API key's name; empty on a server without keys
  // Its name in Shares: the tenant, or empty if the server has no other.
  std::string holder;
  Role role = Role::kUser;
  Grants grants;
  CallMemory memory;
  std::string request_id;   // the client's x-request-id, or a new one; safe in a header
  std::string traceparent;  // empty unless the client sent a valid one
};

// Returns the request header with this lower-case name, or nothing.
using HeaderLookup = std::function<std::string_view(std::string_view name)>;

// `given` if it is 1 to 128 letters, digits and -_.:/+= and otherwise 32 random hex digits.
std::string RequestId(std::string_view given);

// The four fields that W3C Trace Context defines, or nothing if `header` breaks its rules.
std::string_view ValidTraceparent(std::string_view header);

}  // namespace ropewalk::server::access
