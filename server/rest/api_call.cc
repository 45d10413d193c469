#include "server/rest/api_call.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "base/json.h"
#include "base/retry_hint.h"
#include "base/scratch.h"
#include "runtime/engine/errors.h"
#include "server/access/limits.h"
#include "server/api/dispatcher.h"

namespace ropewalk::server::rest {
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
      const bool overflow = engine::OverflowOf(error).has_value();
      return {400, kInvalid, overflow ? "context_length_exceeded" : "invalid_request", kInvalid};
    }
    default:
      return {500, "server_error", "server_error", "api_error"};
  }
}

// Clients know a full context by these.
std::string OverflowWords(Dialect dialect, const Status& error) {
  const std::optional<engine::Overflow> overflow = engine::OverflowOf(error);
  if (!overflow) return "";
  if (dialect == Dialect::kOpenAi) {
    return fmt::format("This model's maximum context length is {} tokens. ", overflow->context);
  }
  return fmt::format("prompt is too long: {} tokens > {} maximum. ",
                     std::max(overflow->tokens, overflow->context + 1), overflow->context);
}

}  // namespace

Dialect DialectOf(const http::HttpHead& head) {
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

http::HttpResponse ErrorResponse(Dialect dialect, const Status& error) {
  http::HttpResponse response = JsonResponse(ErrorBody(dialect, error));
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

http::HttpResponse JsonResponse(JsonText body) {
  return {200, std::move(body).text(), "application/json"};
}

ApiCall::ApiCall(const char* name, Dialect dialect, const http::HttpHead& head,
                 const api::ServiceContext& server)
    : server_(server),
      record_(
          name, [&head](std::string_view header) { return head.Header(header); }, server),
      dialect_(dialect),
      path_(head.path) {}

ApiCall::~ApiCall() { End(ClientLeft()); }

void ApiCall::Receive(std::string body, std::shared_ptr<http::HttpResponder> responder) {
  body_bytes_ = body.size();
  body_ = std::move(body);
  responder_ = std::move(responder);
}

void ApiCall::ReadBody(std::function<void(JsonView)> read, std::function<void()> then) {
  auto task = [self = shared_from_this(), read = std::move(read), then = std::move(then)] {
    {
      // What is read from the document, and the text that is made of that, outlast it.
      Status room =
          self->record_.caller().memory.Hold(access::kCopiesOfRequest * std::ssize(self->body_));
      if (room.ok()) room = ScratchMeter::Need(JsonDocument::BytesFor(self->body_));
      if (!room.ok()) return self->Fail(room);
      JsonDocument document(std::exchange(self->body_, {}));
      if (document.root().is_object()) {
        read(document.root());
      } else {
        document.root().Fail("must be a JSON object");
      }
      if (!document.status().ok()) return self->Fail(document.status());
    }
    then();
  };
  server_.dispatcher.Run(record_.caller(), body_bytes_, std::move(task));
}

void ApiCall::Answer(JsonText body, const api::CallSummary& summary) {
  http::HttpResponse response = JsonResponse(std::move(body));
  // The connection copies it behind its header.
  const Status room = record_.caller().memory.Hold(2 * std::ssize(response.body));
  if (!room.ok()) return Fail(room, summary);
  End(OkStatus(), summary);
  Send(Stamped(std::move(response)));
}

void ApiCall::Fail(const Status& error, const api::CallSummary& summary) {
  Send(Refusal(error, summary));
}

// Shutdown waits for calls, so this one is kept until its bytes are out.
void ApiCall::Send(http::HttpResponse response) {
  responder_->Send(std::move(response), [self = shared_from_this()](bool /*written*/) {});
}

void ApiCall::End(const Status& status, const api::CallSummary& summary) {
  if (!ended_.exchange(true)) record_.End(status, summary);
}

http::HttpResponse ApiCall::Refusal(const Status& error, const api::CallSummary& summary) {
  End(error, summary);
  return Stamped(ErrorResponse(dialect_, error));
}

http::HttpResponse ApiCall::Stamped(http::HttpResponse response) const {
  const std::string& id = record_.caller().request_id;
  response.headers.emplace_back("X-Request-Id", id);
  if (dialect_ == Dialect::kAnthropic) response.headers.emplace_back("Request-Id", id);
  return response;
}

}  // namespace ropewalk::server::rest
