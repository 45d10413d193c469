#include "server/access/gate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <prometheus/gauge.h>

#include "base/retry_hint.h"
#include "base/system.h"
#include "server/access/credentials.h"
#include "server/access/limits.h"
#include "server/metrics/metrics.h"

namespace ropewalk::server::access {
namespace {

constexpr char kSlowPayload[] = "ropewalk/slow";
// No key can have this name.
constexpr char kStrangers[] = "(no key)";
// So many wrong keys are answered at once, and after that one a second.
constexpr int kQuickGuesses = 10;

std::string_view PresentedKey(const HeaderLookup& header) {
  const std::string_view authorization = header("authorization");
  absl::string_view value(authorization.data(), authorization.size());
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return header("x-api-key");
  value = absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  return {value.data(), value.size()};
}

int64_t DefaultRequestMemory() {
  const int64_t memory = UsableMemory();
  return std::min(std::clamp(memory / 16, int64_t{256} << 20, int64_t{4} << 30), memory / 4);
}

}  // namespace

bool IsSlowRefusal(const Status& refusal) { return refusal.GetPayload(kSlowPayload).has_value(); }

Status Gate::Configure(const GateOptions& options, metrics::Metrics& metrics) {
  inside_ = std::make_unique<Shares>(options.max_streams);
  memory_ = std::make_shared<Shares>(options.request_memory > 0 ? options.request_memory
                                                                : DefaultRequestMemory());
  auto& open = metrics.Gauge("calls_open", "Calls that have been let in and have not ended.");
  auto& held = metrics.Gauge("request_memory_used_bytes", "What connections and calls hold.");
  metrics.Gauge("request_memory_bytes", "What connections and calls may hold.")
      .Set(static_cast<double>(memory_->limit()));
  gauge_ = metrics.OnScrape([this, &open, &held] {
    open.Set(static_cast<double>(inside_->held()));
    held.Set(static_cast<double>(memory_->held()));
  });
  return credentials_.Load(options.credentials, metrics);
}

size_t Gate::key_count() const {
  const std::shared_ptr<const ApiKeys> keys = credentials_.keys();
  return keys != nullptr ? keys->size() : 0;
}

Status Gate::Authenticate(const HeaderLookup& header, Caller& caller) {
  Status status = Identify(header, caller);
  if (!status.ok()) caller.holder = kStrangers;
  caller.memory = CallMemory(memory_, caller.holder);
  return status;
}

CallMemory Gate::StrangersMemory() const { return {memory_, kStrangers}; }

bool Gate::TooManyGuesses() {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (guesses_forgotten_ > now + std::chrono::seconds(kQuickGuesses - 1)) return true;
  guesses_forgotten_ = std::max(guesses_forgotten_, now) + std::chrono::seconds(1);
  return false;
}

Status Gate::Identify(const HeaderLookup& header, Caller& caller) {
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
  if (holder == nullptr) {
    Status refusal = absl::UnauthenticatedError("the API key is not valid");
    if (TooManyGuesses()) refusal.SetPayload(kSlowPayload, absl::Cord());
    return refusal;
  }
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

}  // namespace ropewalk::server::access
