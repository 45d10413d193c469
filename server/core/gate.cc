#include "server/core/gate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <prometheus/gauge.h>

#include "base/retry_hint.h"
#include "server/core/api_keys.h"
#include "server/core/limits.h"
#include "server/core/metrics.h"

namespace ropewalk {
namespace {

std::string_view PresentedKey(const HeaderLookup& header) {
  const std::string_view authorization = header("authorization");
  absl::string_view value(authorization.data(), authorization.size());
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return header("x-api-key");
  value = absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  return {value.data(), value.size()};
}

}  // namespace

Status Gate::Configure(const GateOptions& options, Metrics& metrics) {
  max_streams_ = options.max_streams;
  auto& open = metrics.Gauge("calls_open", "Calls that have been let in and have not ended.");
  gauge_ = metrics.OnScrape([this, &open] {
    const std::lock_guard lock(mutex_);
    open.Set(inside_);
  });
  return credentials_.Load(options.credentials, metrics);
}

size_t Gate::key_count() const {
  const std::shared_ptr<const ApiKeys> keys = credentials_.keys();
  return keys != nullptr ? keys->size() : 0;
}

Status Gate::Authenticate(const HeaderLookup& header, Caller& caller) const {
  const std::shared_ptr<const ApiKeys> keys = credentials_.keys();
  if (keys == nullptr) {
    caller.role = Role::kAdmin;
    return OkStatus();
  }
  const std::string_view key = PresentedKey(header);
  if (key.empty()) {
    return absl::UnauthenticatedError(
        "this server needs an API key; send it as \"authorization: Bearer KEY\"");
  }
  const ApiKeys::Holder* holder = keys->Find(key);
  if (holder == nullptr) return absl::UnauthenticatedError("the API key is not valid");
  caller.tenant = holder->name;
  caller.role = holder->role;
  caller.grants = holder->grants;
  return OkStatus();
}

Status Gate::Enter() {
  const std::lock_guard lock(mutex_);
  if (closed_) return Unavailable("the server is shutting down");
  if (inside_ >= max_streams_) {
    return WithRetryHint(
        ResourceExhausted("{} calls are open; retry later or raise --max-streams", inside_),
        kOverloadRetryHint);
  }
  ++inside_;
  return OkStatus();
}

void Gate::Leave() {
  const std::lock_guard lock(mutex_);
  if (--inside_ == 0) emptied_.notify_all();
}

void Gate::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

int Gate::Drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  emptied_.wait_for(lock, timeout, [this] { return inside_ == 0; });
  return inside_;
}

}  // namespace ropewalk
