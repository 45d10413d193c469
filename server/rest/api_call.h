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

namespace ropewalk::http {

// A status, as OpenAI's or Anthropic's clients expect to be told of it.

enum class Dialect { kOpenAi, kAnthropic };

Dialect DialectOf(const HttpHead& head);

int HttpStatus(const Status& error);
JsonText ErrorBody(Dialect dialect, const Status& error);
// With Retry-After if trying again may help.
HttpResponse ErrorResponse(Dialect dialect, const Status& error);

HttpResponse JsonResponse(JsonText body);

// One call of a route under /v1, from its header to the last byte of its answer. It is counted
// once: by End, or as cancelled if it is dropped first. Thread-safe once it has its body.
class ApiCall : public std::enable_shared_from_this<ApiCall> {
 public:
  // `name` labels its metrics and its log line.
  ApiCall(const char* name, Dialect dialect, const HttpHead& head, const ServiceContext& server);
  ~ApiCall();

  void Receive(std::string body, std::shared_ptr<HttpResponder> responder);

  const ServiceContext& server() const { return server_; }
  const CallRecord& record() const { return record_; }
  Dialect dialect() const { return dialect_; }
  const std::string& path() const { return path_; }
  size_t body_bytes() const { return body_bytes_; }
  HttpResponder& responder() const { return *responder_; }

  // On a worker thread, gives the body to `read`. If that leaves no error in it, `then` runs.
  void ReadBody(std::function<void(JsonView)> read, std::function<void()> then);

  // Each of these two ends the call and sends the whole response.
  void Answer(JsonText body, const CallSummary& summary = {});
  void Fail(const Status& error, const CallSummary& summary = {});

  void End(const Status& status, const CallSummary& summary = {});
  // Ends the call, and returns the response to send.
  HttpResponse Refusal(const Status& error, const CallSummary& summary = {});
  // Adds the headers that name the call.
  HttpResponse Stamped(HttpResponse response) const;

 private:
  void Send(HttpResponse response);

  const ServiceContext server_;
  const CallRecord record_;
  const Dialect dialect_;
  const std::string path_;
  std::string body_;
  size_t body_bytes_ = 0;
  std::shared_ptr<HttpResponder> responder_;
  std::atomic<bool> ended_ = false;
};

using ApiCallPtr = std::shared_ptr<ApiCall>;

inline Status ClientLeft() { return Cancelled("the client closed the connection"); }

}  // namespace ropewalk::http
