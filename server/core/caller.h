// Who makes a call, and the ids that tie it to their own logs and traces.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/core/call_memory.h"

namespace ropewalk {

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

}  // namespace ropewalk
