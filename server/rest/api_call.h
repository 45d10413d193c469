#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/json.h"
#include "base/status.h"
#include "server/api/call_record.h"
#include "server/api/dispatcher.h"
#include "server/http/http_server.h"
#include "server/rest/json_text.h"

namespace ropewalk::server::rest {

// A status, as OpenAI's or Anthropic's clients expect to be told of it.

enum class Dialect { kOpenAi, kAnthropic };

Dialect DialectOf(const http::HttpHead& head);

int HttpStatus(const Status& error);
JsonText ErrorBody(Dialect dialect, const Status& error);
// With Retry-After if trying again may help.
http::HttpResponse ErrorResponse(Dialect dialect, const Status& error);

http::HttpResponse JsonResponse(JsonText body);

// One call of a route under /v1, from its header to the last byte of its answer. It is counted
// once: by End, or as cancelled if it is dropped first. Thread-safe once it has its body.
class ApiCall : public std::enable_shared_from_this<ApiCall> {
 public:
  // `name` labels its metrics and its log line.
  ApiCall(const char* name, Dialect dialect, const http::HttpHead& head,
          const api::ServiceContext& server);
  ~ApiCall();

  void Receive(std::string body, std::shared_ptr<http::HttpResponder> responder);

  const api::ServiceContext& server() const { return server_; }
  const api::CallRecord& record() const { return record_; }
  Dialect dialect() const { return dialect_; }
  const std::string& path() const { return path_; }
  size_t body_bytes() const { return body_bytes_; }
  http::HttpResponder& responder() const { return *responder_; }

  // On a worker thread, gives the body to `read`. If that leaves no error in it, `then` runs.
  void ReadBody(std::function<void(JsonView)> read, std::function<void()> then);

  // Each of these two ends the call and sends the whole response.
  void Answer(JsonText body, const api::CallSummary& summary = {});
  void Fail(const Status& error, const api::CallSummary& summary = {});

  void End(const Status& status, const api::CallSummary& summary = {});
  // Ends the call, and returns the response to send.
  http::HttpResponse Refusal(const Status& error, const api::CallSummary& summary = {});
  // Adds the headers that name the call.
  http::HttpResponse Stamped(http::HttpResponse response) const;

 private:
  void Send(http::HttpResponse response);

  const api::ServiceContext server_;
  const api::CallRecord record_;
  const Dialect dialect_;
  const std::string path_;
  std::string body_;
  size_t body_bytes_ = 0;
  std::shared_ptr<http::HttpResponder> responder_;
  std::atomic<bool> ended_ = false;
};

using ApiCallPtr = std::shared_ptr<ApiCall>;

inline Status ClientLeft() { return Cancelled("the client closed the connection"); }

}  // namespace ropewalk::server::rest
