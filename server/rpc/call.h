// What the services share: reading and writing messages, and accounting for a call.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "server/core/call_record.h"
#include "server/core/dispatcher.h"
#include "server/core/limits.h"
#include "server/core/metrics.h"

namespace ropewalk {

template <typename Proto>
StatusOr<Proto> ParseMessage(grpc::ByteBuffer bytes) {
  Proto message;
  if (!grpc::SerializationTraits<Proto>::Deserialize(&bytes, &message).ok()) {
    return InvalidArgument("the request is not a valid {}; text fields must be UTF-8",
                           std::string(message.GetTypeName()));
  }
  return message;
}

template <typename Proto>
Status SerializeMessage(const Proto& message, grpc::ByteBuffer& bytes) {
  bool owned = false;
  bytes.Clear();
  if (grpc::SerializationTraits<Proto>::Serialize(message, &bytes, &owned).ok()) return OkStatus();
  return Internal("the reply could not be serialized");
}

// One gRPC call, from its arrival to its status.
class Call : public CallRecord {
 public:
  Call(const char* rpc, grpc::CallbackServerContext& context, const ServiceContext& server);

  grpc::CallbackServerContext& context() const { return *context_; }
  Clock::time_point deadline() const { return deadline_; }

  // Why the client is gone.
  Status Abandoned() const;

  // Counts and logs the call, so call it once. Returns the status to send.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it calls the one that it hides.
  grpc::Status End(const Status& status, const CallSummary& summary = {}) const;

 private:
  grpc::CallbackServerContext* context_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

// Ends a unary call with `status`.
grpc::ServerUnaryReactor* AnswerNow(const Call& call, grpc::CallbackServerContext& context,
                                    const Status& status);

// Admits a unary call whose Request names a model. On a worker thread, once the model is loaded,
// `answer(model, request)` returns the reply or an error.
template <typename Request, typename Answer>
grpc::ServerUnaryReactor* AnswerWithModel(const Call& call, grpc::CallbackServerContext& context,
                                          Dispatcher& dispatcher, const grpc::ByteBuffer& bytes,
                                          grpc::ByteBuffer& response, Answer answer) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  const auto start = [=, &context, &dispatcher, &bytes, &response]() -> Status {
    if (context.IsCancelled()) return call.Abandoned();
    RW_ASSIGN_OR_RETURN(Request parsed, ParseMessage<Request>(bytes));
    const auto request = std::make_shared<const Request>(std::move(parsed));
    dispatcher.WithModel(call.caller(), request->model(), bytes.Length(),
                         [=, &response](const StatusOr<ModelHandle>& model) {
                           if (!model.ok()) return reactor->Finish(call.End(model.status()));
                           const auto reply = answer(**model, *request);
                           const Status status =
                               reply.ok() ? SerializeMessage(*reply, response) : reply.status();
                           reactor->Finish(call.End(status, {(*model)->name}));
                         });
    return OkStatus();
  };
  const auto end_if_failed = [call, reactor](const Status& status) {
    if (!status.ok()) reactor->Finish(call.End(status));
  };
  Status queued = call.Admit();
  if (queued.ok())
    queued = dispatcher.Run(call.caller(), bytes.Length(), [=] { end_if_failed(start()); });
  end_if_failed(queued);
  return reactor;
}

}  // namespace ropewalk
