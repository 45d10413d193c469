#include "server/http/api_error.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "base/retry_hint.h"
#include "runtime/engine/overflow.h"
#include "server/core/limits.h"
#include "server/http/json.h"

namespace ropewalk::http {
namespace {

constexpr size_t kMaxMessageBytes = 2048;

struct ErrorKind {
  int http_status;
  const char* openai_type;
  const char* openai_code;
  const char* anthropic_type;
};

ErrorKind KindOf(const Status& error) {
  constexpr const char* kInvalid = "invalid_request_error";
  switch (error.code()) {
    case absl::StatusCode::kUnauthenticated:
      return {401, kInvalid, "invalid_api_key", "authentication_error"};
    case absl::StatusCode::kPermissionDenied:
      return {403, kInvalid, "permission_denied", "permission_error"};
    case absl::StatusCode::kNotFound:
      return {404, kInvalid, "not_found", "not_found_error"};
    case absl::StatusCode::kUnavailable:
      return {503, "server_error", "unavailable", "overloaded_error"};
    case absl::StatusCode::kDeadlineExceeded:
      return {504, "server_error", "timeout", "timeout_error"};
    case absl::StatusCode::kResourceExhausted:
      // Without a hint it is the request that is too much, and clients must not send it again.
      if (RetryHint(error)) {
        return {429, "rate_limit_error", "rate_limit_exceeded", "rate_limit_error"};
      }
      [[fallthrough]];
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented: {
      // Agents look for this code, to know when to shorten their history.
      const bool overflow = OverflowOf(error).has_value();
      return {400, kInvalid, overflow ? "context_length_exceeded" : "invalid_request", kInvalid};
    }
    default:
      return {500, "server_error", "server_error", "api_error"};
  }
}

// Clients know a full context by these.
std::string OverflowWords(Dialect dialect, const Status& error) {
  const std::optional<Overflow> overflow = OverflowOf(error);
  if (!overflow) return "";
  if (dialect == Dialect::kOpenAi) {
    return fmt::format("This model's maximum context length is {} tokens. ", overflow->context);
  }
  return fmt::format("prompt is too long: {} tokens > {} maximum. ",
                     std::max(overflow->tokens, overflow->context + 1), overflow->context);
}

}  // namespace

Dialect DialectOf(const HttpHead& head) {
  const bool anthropic =
      head.path.starts_with("/v1/messages") || !head.Header("anthropic-version").empty();
  return anthropic ? Dialect::kAnthropic : Dialect::kOpenAi;
}

int HttpStatus(const Status& error) { return KindOf(error).http_status; }

JsonText ErrorBody(Dialect dialect, const Status& error) {
  const ErrorKind kind = KindOf(error);
  const std::string message =
      OverflowWords(dialect, error) + Excerpt(Message(error), kMaxMessageBytes);
  if (dialect == Dialect::kAnthropic) {
    return Object({{"type", "error"},
                   {"error", Object({{"type", kind.anthropic_type}, {"message", message}})}});
  }
  const std::string field = FaultyField(error);
  return Object({{"error", Object({{"message", message},
                                   {"type", kind.openai_type},
                                   {"param", NullUnless(!field.empty(), field)},
                                   {"code", kind.openai_code}})}});
}

HttpResponse ErrorResponse(Dialect dialect, const Status& error) {
  HttpResponse response = JsonResponse(ErrorBody(dialect, error));
  response.status = HttpStatus(error);
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 429 || response.status == 503) {
    const std::chrono::milliseconds wait = RetryHint(error).value_or(std::chrono::seconds(1));
    const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(wait).count();
    response.headers.emplace_back("Retry-After", std::to_string(std::max<int64_t>(seconds, 1)));
    response.headers.emplace_back("Retry-After-Ms", std::to_string(wait.count()));
  }
  return response;
}

HttpResponse JsonResponse(JsonText body) {
  return {200, std::move(body).text(), "application/json"};
}

}  // namespace ropewalk::http
