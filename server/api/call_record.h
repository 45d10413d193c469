#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "server/access/caller.h"
#include "server/api/dispatcher.h"

namespace ropewalk::server::api {

// What a call's log line says beyond who, how long and how it ended. Never a client's own text.
struct CallSummary {
  std::string model;  // the served model's name, not the request's
  int prompt_tokens = 0;
  int completion_tokens = 0;
};

// One call on any protocol, from its arrival to its status. Copies stand for the same call, which
// is open until the last is gone; shutdown waits for that.
class CallRecord {
 public:
  // `rpc` is one of our own names, and outlives the call. `header` is used only here.
  CallRecord(const char* rpc, const access::HeaderLookup& header, const ServiceContext& server);

  // Every handler calls this once, before any work, and ends the call with its error: a missing or
  // wrong key, too low a role, shutdown, too many open calls, or no memory for them.
  Status Admit(access::Role needed = access::Role::kUser) const;
  // Only the key and the role, for a call that is answered at once even during shutdown.
  Status Authorize(access::Role needed = access::Role::kUser) const;

  const access::Caller& caller() const;

  // Counts and logs the call, so call it once.
  void End(const Status& status, const CallSummary& summary = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ropewalk::server::api
