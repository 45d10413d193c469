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
  inside_ = std::make_unique<Shares>(options.max_streams);
  auto& open = metrics.Gauge("calls_open", "Calls that have been let in and have not ended.");
  gauge_ = metrics.OnScrape([this, &open] { open.Set(static_cast<double>(inside_->held())); });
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
    caller.grants = Grants::All();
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
  if (keys->has_several_names()) caller.holder = holder->name;
  caller.role = holder->role;
  caller.grants = holder->grants;
  return OkStatus();
}

Status Gate::Enter(const Caller& caller) {
  const std::lock_guard lock(mutex_);
  if (closed_) return Unavailable("the server is shutting down");
  if (inside_->Take(caller.holder, 1)) return OkStatus();
  return WithRetryHint(ResourceExhausted("{} calls are open{}; retry later or raise --max-streams",
                                         inside_->HeldBy(caller.holder), ShareNote(caller.holder)),
                       kOverloadRetryHint);
}

void Gate::Leave(const Caller& caller) {
  const std::lock_guard lock(mutex_);
  inside_->GiveBack(caller.holder, 1);
  if (inside_->held() == 0) emptied_.notify_all();
}

void Gate::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

int Gate::Drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  emptied_.wait_for(lock, timeout, [this] { return inside_->held() == 0; });
  return static_cast<int>(inside_->held());
}

}  // namespace ropewalk
