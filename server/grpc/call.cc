#include "server/grpc/call.h"

#include <google/protobuf/descriptor.h>

#include "server/grpc/grpc_stream.h"
#include "server/grpc/grpc_wire.h"

namespace ropewalk::server::rpc {
namespace {

StatusOr<OutgoingMessage> Framed(const google::protobuf::Message& message,
                                 const access::Caller& caller) {
  const size_t size = message.ByteSizeLong();
  OutgoingMessage framed;
  if (size > access::CallMemory::kFreeBytes) {
    framed.memory = caller.memory.Part();
    RW_RETURN_IF_ERROR(framed.memory.Hold(static_cast<int64_t>(size)));
  }
  framed.bytes.resize(kMessagePrefixBytes + size);
  MessagePrefix{.length = size}.Write(framed.bytes.data());
  message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(framed.bytes.data() + kMessagePrefixBytes));
  return framed;
}

}  // namespace

Status Payload::ParseInto(google::protobuf::Message& message) const {
  if (const std::optional<int64_t> footprint = ParsedFootprint(*message.GetDescriptor(), *bytes)) {
    // Once as a message, and again as what the method makes of it.
    RW_RETURN_IF_ERROR(memory.Hold(2 * *footprint));
    if (message.ParseFromString(*bytes)) return OkStatus();
  }
  return InvalidArgument("the request is not a valid {}; text fields must be UTF-8",
                         std::string(message.GetTypeName()));
}

Call::State::~State() { Count(reason); }

void Call::State::Count(const Status& status, const api::CallSummary& summary) {
  if (!counted.exchange(true)) record.End(status, summary);
}

void Call::State::Abandon(const Status& why) {
  std::unique_lock lock(mutex);
  reason.Update(why);
  const auto then = std::exchange(on_abandoned, nullptr);
  const Status first = reason;
  lock.unlock();
  if (then) then(first);
}

// What waits for the call to be abandoned usually holds it.
void Call::State::Settle(const Status& status, const api::CallSummary& summary) {
  Count(status, summary);
  std::unique_lock lock(mutex);
  finished = true;
  const auto unwanted = std::exchange(on_abandoned, nullptr);
  lock.unlock();
}

const api::ServiceContext& Call::server() const { return state_->server; }
const api::CallRecord& Call::record() const { return state_->record; }
Clock::time_point Call::deadline() const { return state_->deadline; }

api::CallRecord Call::NewRecord(const char* rpc) const {
  return {rpc, LookUpIn(state_->headers), server()};
}

Status Call::abandoned() const {
  const std::lock_guard lock(state_->mutex);
  return state_->reason;
}

void Call::OnAbandoned(std::function<void(const Status&)> then) const {
  std::unique_lock lock(state_->mutex);
  if (state_->finished) return;
  state_->on_abandoned = std::move(then);
  if (state_->reason.ok()) return;
  lock.unlock();
  state_->Abandon(OkStatus());
}

void Call::Read(Reader reader) const {
  state_->post([stream = state_->stream, reader = std::move(reader)]() mutable {
    const std::shared_ptr<GrpcStream> open = stream.lock();
    open ? open->Read(std::move(reader)) : reader(std::nullopt);
  });
}

void Call::Write(const google::protobuf::Message& message, Task written) const {
  state_->post([stream = state_->stream, framed = Framed(message, caller()),
                written = std::move(written)]() mutable {
    const std::shared_ptr<GrpcStream> open = stream.lock();
    if (open && !framed.ok()) open->Abort(framed.status());
    if (!open || !framed.ok()) return written();
    framed->written = std::move(written);
    open->Write(*std::move(framed));
  });
}

void Call::Finish(const Status& status, const api::CallSummary& summary) const {
  state_->Settle(status, summary);
  state_->post([stream = state_->stream, status] {
    if (const std::shared_ptr<GrpcStream> open = stream.lock()) open->End(status);
  });
}

void Call::Reply(const google::protobuf::Message& last, const api::CallSummary& summary) const {
  ReplyWith(Framed(last, caller()), summary);
}

// The caller has paid for it.
void Call::Reply(std::string serialized, const api::CallSummary& summary) const {
  const MessagePrefix prefix{.length = serialized.size()};
  prefix.Write(serialized.insert(0, kMessagePrefixBytes, '\0').data());
  ReplyWith(OutgoingMessage{std::move(serialized)}, summary);
}

void Call::ReplyWith(StatusOr<OutgoingMessage> framed, const api::CallSummary& summary) const {
  if (!framed.ok()) return Finish(framed.status(), summary);
  state_->Settle(OkStatus(), summary);
  state_->post([stream = state_->stream, framed = *std::move(framed)]() mutable {
    const std::shared_ptr<GrpcStream> open = stream.lock();
    if (!open) return;
    open->Write(std::move(framed));
    open->End(OkStatus());
  });
}

Method OneMessage(const char* name, Access access,
                  std::function<void(const Call&, const Payload&)> serve) {
  const auto shared = std::make_shared<const decltype(serve)>(std::move(serve));
  return {name, access, [shared](const Call& call) {
            call.Read([shared, call](std::optional<Payload> payload) {
              Status status = call.abandoned();
              if (status.ok() && !payload) status = InvalidArgument("the call has no message");
              if (!status.ok()) return call.Finish(status);
              // What is made of the message may last as long as the call.
              call.state_->request_memory = payload->memory;
              (*shared)(call, *payload);
            });
          }};
}

}  // namespace ropewalk::server::rpc
