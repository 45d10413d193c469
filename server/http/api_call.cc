#include "server/http/api_call.h"

#include <utility>

#include "base/scratch.h"
#include "server/core/dispatcher.h"
#include "server/core/limits.h"

namespace ropewalk::http {

ApiCall::ApiCall(const char* name, Dialect dialect, const HttpHead& head,
                 const ServiceContext& server)
    : server_(server),
      record_(
          name, [&head](std::string_view header) { return head.Header(header); }, server),
      dialect_(dialect),
      path_(head.path) {}

ApiCall::~ApiCall() { End(ClientLeft()); }

void ApiCall::Receive(std::string body, std::shared_ptr<HttpResponder> responder) {
  body_bytes_ = body.size();
  body_ = std::move(body);
  responder_ = std::move(responder);
}

void ApiCall::ReadBody(std::function<void(Json)> read, std::function<void()> then) {
  auto task = [self = shared_from_this(), read = std::move(read), then = std::move(then)] {
    {
      // What is read from the document, and the text that is made of that, outlast it.
      Status room = self->record_.caller().memory.Hold(kCopiesOfRequest * std::ssize(self->body_));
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

void ApiCall::Answer(JsonText body, const CallSummary& summary) {
  HttpResponse response = JsonResponse(std::move(body));
  // The connection copies it behind its header.
  const Status room = record_.caller().memory.Hold(2 * std::ssize(response.body));
  if (!room.ok()) return Fail(room, summary);
  End(OkStatus(), summary);
  Send(Stamped(std::move(response)));
}

void ApiCall::Fail(const Status& error, const CallSummary& summary) {
  Send(Refusal(error, summary));
}

// Shutdown waits for calls, so this one is kept until its bytes are out.
void ApiCall::Send(HttpResponse response) {
  responder_->Send(std::move(response), [self = shared_from_this()](bool /*written*/) {});
}

void ApiCall::End(const Status& status, const CallSummary& summary) {
  if (!ended_.exchange(true)) record_.End(status, summary);
}

HttpResponse ApiCall::Refusal(const Status& error, const CallSummary& summary) {
  End(error, summary);
  return Stamped(ErrorResponse(dialect_, error));
}

HttpResponse ApiCall::Stamped(HttpResponse response) const {
  const std::string& id = record_.caller().request_id;
  response.headers.emplace_back("X-Request-Id", id);
  if (dialect_ == Dialect::kAnthropic) response.headers.emplace_back("Request-Id", id);
  return response;
}

}  // namespace ropewalk::http
