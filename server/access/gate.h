#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "base/shares.h"
#include "base/status.h"
#include "server/access/caller.h"
#include "server/access/credentials.h"

namespace ropewalk::server::access {

struct GateOptions {
  CredentialOptions credentials;
  int max_streams = 16'384;    // calls open at once, on all ports
  int64_t request_memory = 0;  // 0: by the machine's memory
};

// Whether a refusal is to be kept back for a second, because wrong keys are coming fast.
bool IsSlowRefusal(const Status& refusal);

// Decides which calls come in, and knows how many are inside. Protocols reach it through
// CallRecord. Thread-safe once Configure has returned.
class Gate {
 public:
  // Without this call, everybody comes in as an admin. `metrics` outlives the gate.
  Status Configure(const GateOptions& options, metrics::Metrics& metrics);

  // Null without TLS. Cheap enough to ask for each connection.
  std::shared_ptr<const TlsMaterial> tls() const { return credentials_.tls(); }
  size_t key_count() const;

  // What connections and calls may make the server hold.
  const std::shared_ptr<Shares>& memory() const { return memory_; }
  // A new account for somebody who has not been let in.
  CallMemory StrangersMemory() const;

  // Fills in the tenant, its rights and its memory from `authorization: Bearer KEY` or
  // `x-api-key: KEY`. Callers without a valid key are one holder.
  Status Authenticate(const HeaderLookup& header, Caller& caller);

  // An Enter that succeeds needs one Leave.
  Status Enter(const Caller& caller);
  void Leave(const Caller& caller);
  // Enter fails from now on.
  void Close();
  // Waits at most `timeout` for the last call to leave, and returns how many have not.
  int Drain(std::chrono::milliseconds timeout);

 private:
  Status Identify(const HeaderLookup& header, Caller& caller);
  bool TooManyGuesses();

  Credentials credentials_;
  std::shared_ptr<Shares> memory_ = std::make_shared<Shares>(INT64_MAX / 2);

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::unique_ptr<Shares> inside_ = std::make_unique<Shares>(GateOptions().max_streams);
  bool closed_ = false;
  std::chrono::steady_clock::time_point guesses_forgotten_;

  std::shared_ptr<void> gauge_;
};

}  // namespace ropewalk::server::access
