// What the services share: reading and writing messages, and accounting for a call.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>

#include "base/log.h"
#include "base/status.h"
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

// One call, from its arrival to its status.
class Call {
 public:
  Call(const char* rpc, const grpc::CallbackServerContext& context, Metrics& metrics)
      : rpc_(rpc), metrics_(&metrics) {
    const auto left = context.deadline() - std::chrono::system_clock::now();
    if (left < kLongestDeadline) deadline_ = start_ + left;
  }

  Clock::time_point deadline() const { return deadline_; }

  // Why the client is gone.
  Status Abandoned() const {
    if (Clock::now() + kDeadlineSlack >= deadline_) return DeadlineExceeded("the deadline passed");
    return Cancelled("the client cancelled the call");
  }

  // Counts the call, so call it once. Returns the status to send.
  grpc::Status End(const Status& status) const {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    metrics_->RecordCall(rpc_, status.code(), seconds);
    if (absl::IsInternal(status)) LogError("{} failed: {}", rpc_, Message(status));
    LogDebug("{} ended with {} after {:.3f} s", rpc_, absl::StatusCodeToString(status.code()),
             seconds);
    return {static_cast<grpc::StatusCode>(status.code()), Excerpt(Message(status), kMaxErrorBytes)};
  }

 private:
  // Longer ones would overflow the steady clock.
  static constexpr std::chrono::years kLongestDeadline{10};
  // The client's timer starts first, so its cancellation tends to arrive just before ours fires.
  static constexpr std::chrono::milliseconds kDeadlineSlack{100};
  // The message travels percent-encoded in a header, and clients drop headers over 8 KiB.
  static constexpr size_t kMaxErrorBytes = 512;

  const char* rpc_;
  Metrics* metrics_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
};

}  // namespace ropewalk
