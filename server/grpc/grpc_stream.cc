#include "server/grpc/grpc_stream.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/retry_hint.h"
#include "server/access/gate.h"
#include "server/grpc/grpc_connection.h"

namespace ropewalk::server::rpc {
namespace {

constexpr size_t kMaxProbeBytes = 1024;
// A stream that has not been let in, with its probe's message or its refusal.
constexpr int64_t kStrangerBytes = access::CallMemory::kFreeBytes + (8 << 10);
// The client's timer starts first, so its cancellation tends to arrive just before ours fires.
constexpr std::chrono::milliseconds kDeadlineSlack{100};
// The message travels percent-encoded in a header, and clients drop headers over 8 KiB.
constexpr size_t kMaxErrorBytes = 512;
constexpr auto kNever = Clock::time_point::max();

constexpr std::string_view kHeadersRead[] = {":method",      ":path",         "authorization",
                                             "content-type", "grpc-encoding", "grpc-timeout",
                                             "traceparent",  "x-api-key",     "x-request-id"};

using Fields = std::vector<std::pair<std::string_view, std::string>>;

// nghttp2 copies them.
std::vector<nghttp2_nv> Pairs(const Fields& fields) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> pairs;
  pairs.reserve(fields.size());
  for (const auto& [name, value] : fields) {
    pairs.push_back({bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  return pairs;
}

Fields ResponseFields() {
  return {{":status", "200"},
          {"content-type", "application/grpc"},
          {"grpc-accept-encoding", "identity,deflate,gzip"}};
}

void AddTrailers(const Status& status, const std::string& request_id, Fields& fields) {
  fields.emplace_back("grpc-status", std::to_string(static_cast<int>(status.code())));
  if (!status.ok()) {
    fields.emplace_back("grpc-message", PercentEncoded(Excerpt(Message(status), kMaxErrorBytes)));
  }
  // Clients also take this as the sign that the status is ours, and not a proxy's.
  if (!request_id.empty()) fields.emplace_back("x-request-id", request_id);
  if (const auto wait = RetryHint(status)) {
    fields.emplace_back("grpc-retry-pushback-ms", std::to_string(wait->count()));
  }
}

ssize_t FillFrame(nghttp2_session* /*session*/, int32_t /*id*/, uint8_t* frame, size_t room,
                  uint32_t* flags, nghttp2_data_source* source, void* /*connection*/) {
  GrpcStream& stream = *static_cast<GrpcStream*>(source->ptr);
  const size_t filled = stream.Fill({frame, room});
  if (stream.SubmitTrailersIfEnded()) {
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  } else if (filled == 0) {
    return NGHTTP2_ERR_DEFERRED;
  }
  return static_cast<ssize_t>(filled);
}

size_t MaxMessageBytes(const Method& method) {
  return method.access == Access::kAnyone ? kMaxProbeBytes : access::kMaxRequestBytes;
}

}  // namespace

void GrpcStream::OnHeader(std::string_view name, std::string_view value) {
  header_bytes_ += name.size() + value.size();
  if (header_bytes_ <= kMaxHeaderBytes && std::ranges::count(kHeadersRead, name) > 0) {
    headers_.emplace(name, value);
  }
}

void GrpcStream::OnHeadersEnd() {
  const Status admitted = Admit();
  headers_.clear();
  if (!busy_) {
    as_stranger_ = connection_.TakeStrangersPlace(kStrangerBytes);
    if (!as_stranger_) return Reset(NGHTTP2_REFUSED_STREAM);
  }
  if (!admitted.ok()) return Refuse(admitted);
  method_->serve(Call(call_));
}

Status GrpcStream::Admit() {
  const RpcRoutes& routes = connection_.routes();
  const access::HeaderLookup header = LookUpIn(headers_);
  if (header_bytes_ > kMaxHeaderBytes) {
    return ResourceExhausted("the metadata is over {} bytes", kMaxHeaderBytes);
  }
  if (header(":method") != "POST" || !header("content-type").starts_with("application/grpc")) {
    return InvalidArgument("this port takes only gRPC");
  }
  const auto found = routes.methods.find(header(":path"));
  if (found == routes.methods.end()) {
    return absl::UnimplementedError("there is no method " + Excerpt(header(":path")));
  }
  method_ = &found->second;
  const bool probe = method_->access == Access::kAnyone;
  const auto timeout = ParseGrpcTimeout(header("grpc-timeout"));
  const std::string_view encoding = header("grpc-encoding");
  // NOLINTNEXTLINE(modernize-make-shared): it is an aggregate.
  call_.reset(new Call::State{routes.lease.lock(), routes.server, probe ? GrpcHeaders() : headers_,
                              api::CallRecord(method_->name, header, routes.server),
                              timeout ? Clock::now() + *timeout : kNever, weak_from_this(),
                              connection_.post(), /*counted=*/probe});
  const api::CallRecord& record = call_->record;
  request_id_ = record.caller().request_id;
  if (probe) return OkStatus();

  if (method_->access == Access::kKey) {
    RW_RETURN_IF_ERROR(record.Authorize());
    RW_RETURN_IF_ERROR(record.caller().memory.Hold(access::CallMemory::kCallBytes));
  } else {
    RW_RETURN_IF_ERROR(record.Admit(method_->access == Access::kAdmin ? access::Role::kAdmin
                                                                      : access::Role::kUser));
  }
  RW_RETURN_IF_ERROR(record.caller().memory.Hold(static_cast<int64_t>(header_bytes_)));
  if (!encoding.empty() && encoding != "identity" && encoding != "gzip" && encoding != "deflate") {
    return absl::UnimplementedError("messages may be compressed only with gzip or deflate");
  }
  RW_RETURN_IF_ERROR(connection_.AddCall(record.caller().holder));
  busy_ = true;
  return OkStatus();
}

void GrpcStream::Refuse(const Status& refusal) {
  Release(refusal);
  if (!access::IsSlowRefusal(refusal)) return End(refusal);
  slow_refusal_ = refusal;
  read_by_ = Clock::now() + access::kSlowRefusalTime;
}

void GrpcStream::OnData(std::string_view bytes) {
  if (backlog_.empty()) bytes = TakeMessageFrom(bytes);
  if (bytes.empty() || !call_ || ending_) return;
  if (backlog_.empty()) backlog_memory_ = call_->record.caller().memory.Part();
  const Status room = backlog_memory_.GrowTo(2 * (std::ssize(backlog_) + std::ssize(bytes)));
  if (!room.ok()) return Abort(room);
  backlog_ += bytes;
}

void GrpcStream::OnClientEnd() {
  client_ended_ = true;
  ReadBacklog();
}

void GrpcStream::Read(Call::Reader reader) {
  if (!call_ || ending_) return reader(std::nullopt);
  reader_ = std::move(reader);
  if (!method_->may_idle) read_by_ = Clock::now() + access::kStalledClientTime;
  ReadBacklog();
  connection_.FlushSoon();
}

void GrpcStream::ReadBacklog() {
  // Its own, since a failure clears the member.
  std::string backlog = std::move(backlog_);
  backlog_.clear();
  const size_t left = TakeMessageFrom(std::string_view(backlog).substr(backlog_read_)).size();
  backlog_read_ = 0;
  if (left == 0 || !call_) {
    backlog_memory_ = {};
  } else if (2 * left < backlog.size()) {
    backlog_ = backlog.substr(backlog.size() - left);
  } else {
    backlog_read_ = backlog.size() - left;
    backlog_ = std::move(backlog);
  }
  if (!reader_ || !client_ended_) return;
  if (!prefix_.empty()) return Abort(InvalidArgument("the call ended in the middle of a message"));
  read_by_ = kNever;
  std::exchange(reader_, nullptr)(std::nullopt);
}

std::string_view GrpcStream::TakeMessageFrom(std::string_view bytes) {
  if (!reader_ || bytes.empty()) return bytes;
  const auto fill = [&](std::string& to, size_t size) {
    const size_t taken = std::min(size - to.size(), bytes.size());
    to += bytes.substr(0, taken);
    bytes.remove_prefix(taken);
    nghttp2_session_consume_stream(connection_.session(), id_, taken);
    return to.size() == size;
  };
  read_by_ = std::min(read_by_, Clock::now() + access::kStalledClientTime);
  if (prefix_.size() < kMessagePrefixBytes) {
    if (!fill(prefix_, kMessagePrefixBytes)) return {};
    if (const Status started = StartMessage(); !started.ok()) {
      Abort(started);
      return {};
    }
  }
  if (fill(message_, MessagePrefix::Read(prefix_).length)) Deliver();
  return bytes;
}

Status GrpcStream::StartMessage() {
  const size_t length = MessagePrefix::Read(prefix_).length;
  if (length > MaxMessageBytes(*method_)) return MessageTooLarge(MaxMessageBytes(*method_));
  // A probe's message is small enough, and must be answered however full the server is.
  if (busy_) message_memory_ = call_->record.caller().memory.Part();
  RW_RETURN_IF_ERROR(message_memory_.Hold(static_cast<int64_t>(length)));
  message_.reserve(length);
  return OkStatus();
}

void GrpcStream::Deliver() {
  const bool compressed = MessagePrefix::Read(std::exchange(prefix_, {})).compressed;
  const Payload payload{std::make_shared<const std::string>(std::exchange(message_, {})),
                        std::exchange(message_memory_, {})};
  read_by_ = kNever;
  Call::Reader reader = std::exchange(reader_, nullptr);
  if (!compressed) return reader(payload);

  const Task inflate = [call = call_, payload, reader = std::move(reader),
                        most = MaxMessageBytes(*method_)] {
    StatusOr<std::string> plain = Inflate(*payload.bytes, most, payload.memory);
    call->post([call, payload, reader, plain = std::move(plain)]() mutable {
      if (plain.ok()) {
        return reader(Payload{std::make_shared<std::string>(*std::move(plain)), payload.memory});
      }
      if (const auto open = call->stream.lock()) open->Abort(plain.status());
      reader(std::nullopt);
    });
  };
  busy_ ? call_->server.dispatcher.Run(call_->record.caller(), payload.size(), inflate) : inflate();
}

void GrpcStream::Write(OutgoingMessage message) {
  if (!call_ || ending_) return message.written ? message.written() : void();
  if (outgoing_.empty()) write_by_ = Clock::now() + access::kStalledClientTime;
  outgoing_.push_back(std::move(message));
  if (std::exchange(responded_, true)) {
    nghttp2_session_resume_data(connection_.session(), id_);
  } else {
    const Fields fields = ResponseFields();
    const nghttp2_data_provider body = {{.ptr = this}, FillFrame};
    nghttp2_submit_response(connection_.session(), id_, Pairs(fields).data(), fields.size(), &body);
  }
  connection_.FlushSoon();
}

void GrpcStream::End(const Status& status) {
  if (ending_) return;
  ending_ = status;
  read_by_ = kNever;
  write_by_ = std::min(write_by_, Clock::now() + access::kStalledClientTime);
  if (std::exchange(responded_, true)) {
    nghttp2_session_resume_data(connection_.session(), id_);
  } else {
    // With no header before it, a client's or a proxy's policy may still retry the call.
    Fields fields = ResponseFields();
    AddTrailers(status, request_id_, fields);
    nghttp2_submit_response(connection_.session(), id_, Pairs(fields).data(), fields.size(),
                            nullptr);
  }
  connection_.FlushSoon();
}

size_t GrpcStream::Fill(std::span<uint8_t> frame) {
  size_t filled = 0;
  while (!outgoing_.empty() && filled < frame.size()) {
    const std::string_view left = std::string_view(outgoing_.front().bytes).substr(bytes_sent_);
    const size_t count = std::min(left.size(), frame.size() - filled);
    std::memcpy(frame.data() + filled, left.data(), count);
    filled += count;
    bytes_sent_ = count < left.size() ? bytes_sent_ + count : 0;
    if (count < left.size()) break;
    const Task written = std::move(outgoing_.front().written);
    outgoing_.pop_front();
    if (written) written();
  }
  write_by_ = outgoing_.empty() && !ending_ ? kNever : Clock::now() + access::kStalledClientTime;
  return filled;
}

bool GrpcStream::SubmitTrailersIfEnded() {
  if (!outgoing_.empty() || !ending_) return false;
  Fields fields;
  AddTrailers(*ending_, request_id_, fields);
  nghttp2_submit_trailer(connection_.session(), id_, Pairs(fields).data(), fields.size());
  return true;
}

void GrpcStream::Tick(Clock::time_point now) {
  if (now >= write_by_) {
    Release(Cancelled("the client read nothing for {} s", access::kStalledClientTime.count()));
    Reset(NGHTTP2_CANCEL);
  } else if (now >= read_by_) {
    Abort(slow_refusal_.value_or(DeadlineExceeded("the client took over {} s to send a message",
                                                  access::kStalledClientTime.count())));
  } else if (call_ && !ending_ && now >= call_->deadline) {
    Abort(DeadlineExceeded("the deadline passed"));
  }
}

void GrpcStream::Abort(const Status& reason) {
  if (ending_) return;
  // No status can follow half a message.
  const bool torn = bytes_sent_ > 0;
  Release(reason);
  torn ? Reset(NGHTTP2_CANCEL) : End(reason);
}

void GrpcStream::OnClosed() {
  const bool late = call_ && Clock::now() + kDeadlineSlack >= call_->deadline;
  Release(late ? DeadlineExceeded("the deadline passed")
               : Cancelled("the client cancelled the call"));
  if (as_stranger_) connection_.LeaveStrangersPlace();
}

// Lets go of the call and all that it holds here, and tells whoever waits.
void GrpcStream::Release(const Status& reason) {
  if (std::exchange(busy_, false)) connection_.RemoveCall();
  std::string().swap(message_);
  std::string().swap(backlog_);
  backlog_read_ = bytes_sent_ = 0;
  message_memory_ = backlog_memory_ = {};
  const std::shared_ptr<Call::State> call = std::exchange(call_, nullptr);
  if (call) call->Abandon(reason);
  if (const Call::Reader reader = std::exchange(reader_, nullptr)) reader(std::nullopt);
  for (const OutgoingMessage& message : std::exchange(outgoing_, {})) {
    if (message.written) message.written();
  }
}

void GrpcStream::Reset(uint32_t code) {
  Release(Unavailable("the server has no room for the call"));
  ending_ = Cancelled("the stream was reset");
  read_by_ = write_by_ = kNever;
  nghttp2_submit_rst_stream(connection_.session(), NGHTTP2_FLAG_NONE, id_, code);
  connection_.FlushSoon();
}

}  // namespace ropewalk::server::rpc
