// What a gRPC method is written against.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/access/limits.h"
#include "server/api/call_record.h"
#include "server/api/dispatcher.h"

namespace ropewalk::server::rpc {

class GrpcStream;
struct Method;
struct OutgoingMessage;

// Who may call a method. It is checked on the headers.
enum class Access {
  kAnyone,  // a probe: it has a small message, and is not counted
  kKey,     // answered at once, even when the server is full or shutting down
  kUser,
  kAdmin,
};

// A message as it came, and the account that holds it and what is made of it.
struct Payload {
  std::shared_ptr<const std::string> bytes;
  access::CallMemory memory;

  size_t size() const { return bytes->size(); }
  Status ParseInto(google::protobuf::Message& message) const;

  template <typename Proto>
  StatusOr<Proto> Parse() const {
    Proto message;
    RW_RETURN_IF_ERROR(ParseInto(message));
    return message;
  }
};

// One call, which has been let in. Copies stand for the same call. Thread-safe, and no method
// waits. Callbacks run on the port's thread, and so must be quick.
class Call {
 public:
  // Gets nothing if the client has no more to send, or if the call has been abandoned.
  using Reader = std::function<void(std::optional<Payload>)>;

  const api::ServiceContext& server() const;
  const api::CallRecord& record() const;
  const access::Caller& caller() const { return record().caller(); }
  Clock::time_point deadline() const;
  // A record for one of the several requests that a stream carries.
  api::CallRecord NewRecord(const char* rpc) const;

  // An error once the client has left, or the call has been cut off.
  Status abandoned() const;
  // `then` is called once with that error, unless the call is finished first.
  void OnAbandoned(std::function<void(const Status&)> then) const;

  // One at a time.
  void Read(Reader reader) const;
  // `written` is called once the message has left, or never can. Waiting for it is what bounds a
  // stream's memory.
  void Write(const google::protobuf::Message& message, Task written) const;

  // One of these ends the call, and counts and logs it.
  void Finish(const Status& status, const api::CallSummary& summary = {}) const;
  void Reply(const google::protobuf::Message& last, const api::CallSummary& summary = {}) const;
  void Reply(std::string serialized, const api::CallSummary& summary) const;

  template <typename Proto>
  void Reply(const StatusOr<Proto>& last, const api::CallSummary& summary = {}) const {
    last.ok() ? Reply(*last, summary) : Finish(last.status(), summary);
  }

 private:
  friend class GrpcStream;
  friend Method OneMessage(const char* name, Access access,
                           std::function<void(const Call&, const Payload&)> serve);
  struct State;
  explicit Call(std::shared_ptr<State> state) : state_(std::move(state)) {}

  void ReplyWith(StatusOr<OutgoingMessage> framed, const api::CallSummary& summary) const;

  std::shared_ptr<State> state_;
};

struct Method {
  const char* name;
  Access access;
  std::function<void(const Call&)> serve;
  bool may_idle = false;  // whether a client may take its time between messages
};

struct Service {
  std::string name;  // in full
  std::vector<Method> methods;
};

// A method that takes one message.
Method OneMessage(const char* name, Access access,
                  std::function<void(const Call&, const Payload&)> serve);

// One whose `answer(call, request)` is quick, and returns the reply or an error.
template <typename Request, typename Answer>
Method Quick(const char* name, Access access, Answer answer) {
  return OneMessage(name, access, [answer](const Call& call, const Payload& payload) {
    const auto serve = [=] {
      const StatusOr<Request> request = payload.Parse<Request>();
      request.ok() ? call.Reply(answer(call, *request)) : call.Finish(request.status());
    };
    if (payload.size() <= api::Dispatcher::kLargeRequestBytes) return serve();
    call.server().dispatcher.Run(call.caller(), payload.size(), serve);
  });
}

}  // namespace ropewalk::server::rpc
