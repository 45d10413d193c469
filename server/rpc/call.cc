#include "server/rpc/call.h"

#include <utility>

#include "base/retry_hint.h"

namespace ropewalk {
namespace {

// Longer ones would overflow the steady clock.
constexpr std::chrono::years kLongestDeadline{10};
// The client's timer starts first, so its cancellation tends to arrive just before ours fires.
constexpr std::chrono::milliseconds kDeadlineSlack{100};
// The message travels percent-encoded in a header, and clients drop headers over 8 KiB.
constexpr size_t kMaxErrorBytes = 512;

HeaderLookup MetadataOf(const grpc::CallbackServerContext& context) {
  return [&metadata = context.client_metadata()](std::string_view name) -> std::string_view {
    const auto found = metadata.find({name.data(), name.size()});
    if (found == metadata.end()) return {};
    return {found->second.data(), found->second.size()};
  };
}

}  // namespace

Call::Call(const char* rpc, grpc::CallbackServerContext& context, const ServiceContext& server)
    : CallRecord(rpc, MetadataOf(context), server), context_(&context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left < kLongestDeadline) deadline_ = Clock::now() + left;
}

Status Call::Abandoned() const {
  if (Clock::now() + kDeadlineSlack >= deadline_) return DeadlineExceeded("the deadline passed");
  return Cancelled("the client cancelled the call");
}

grpc::Status Call::End(const Status& status, const CallSummary& summary) const {
  CallRecord::End(status, summary);
  // Clients also take this as the sign that the status is ours, and not a proxy's.
  context_->AddTrailingMetadata("x-request-id", caller().request_id);
  if (const auto wait = RetryHint(status)) {
    context_->AddTrailingMetadata("grpc-retry-pushback-ms", std::to_string(wait->count()));
  }
  return {static_cast<grpc::StatusCode>(status.code()), Excerpt(Message(status), kMaxErrorBytes)};
}

grpc::ServerUnaryReactor* AnswerNow(const Call& call, grpc::CallbackServerContext& context,
                                    const Status& status) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  reactor->Finish(call.End(status));
  return reactor;
}

}  // namespace ropewalk
