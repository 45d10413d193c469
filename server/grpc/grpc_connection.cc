#include "server/grpc/grpc_connection.h"

#include <nghttp2/nghttp2.h>

#include <new>
#include <utility>

#include "base/retry_hint.h"
#include "server/access/gate.h"
#include "server/grpc/grpc_stream.h"

namespace ropewalk::server::rpc {
namespace {

constexpr uint32_t kMaxCalls = 2048;
// What a client may send on a stream before it has been read.
constexpr uint32_t kStreamWindow = 1 << 20;
constexpr int32_t kConnectionWindow = 64 << 20;
constexpr size_t kWriteBytes = size_t{64} << 10;
constexpr int kFreeStrangers = 4;
constexpr size_t kFramesOfACall = 4;
// Clients may cancel all their calls at once, and go on doing so.
constexpr uint64_t kResetsAtOnce = 8 * uint64_t{kMaxCalls};
constexpr uint64_t kResetsEachSecond = kMaxCalls;

// Pings find the client that vanished while it held KV pages.
constexpr std::chrono::seconds kSilenceBeforePing{60};
constexpr std::chrono::seconds kReplyTime{20};
// For the calls that were on their way when the client was told to go elsewhere.
constexpr std::chrono::seconds kGoodbyeTime{1};

std::string_view AsText(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct GrpcConnection::Callbacks {
  static GrpcConnection& Of(void* connection) { return *static_cast<GrpcConnection*>(connection); }

  static bool IsRequest(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }
  static bool EndsStream(const nghttp2_frame* frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  }

  static int OnHeadersBegin(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    const int32_t id = frame->hd.stream_id;
    if (IsRequest(frame)) Of(self).streams_[id] = std::make_shared<GrpcStream>(Of(self), id);
    return 0;
  }

  static int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                      void* self) {
    if (const auto stream = Of(self).Find(frame->hd.stream_id); stream && IsRequest(frame)) {
      stream->OnHeader(AsText(name, name_size), AsText(value, value_size));
    }
    return 0;
  }

  static int OnFrame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    Of(self).greeted_ = true;
    const std::shared_ptr<GrpcStream> stream = Of(self).Find(frame->hd.stream_id);
    if (stream && IsRequest(frame)) stream->OnHeadersEnd();
    if (stream && EndsStream(frame)) stream->OnClientEnd();
    return 0;
  }

  static int OnData(nghttp2_session* session, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                    size_t size, void* self) {
    // One call that is not being read must not hold up the others.
    nghttp2_session_consume_connection(session, size);
    if (const auto stream = Of(self).Find(id)) stream->OnData(AsText(bytes, size));
    return 0;
  }

  // An answer that comes before the end of its request tells the client to stop sending.
  static int OnSent(nghttp2_session* session, const nghttp2_frame* frame, void* /*self*/) {
    const int32_t id = frame->hd.stream_id;
    if (EndsStream(frame) && nghttp2_session_get_stream_remote_close(session, id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int OnStreamClosed(nghttp2_session* /*session*/, int32_t id, uint32_t /*code*/,
                            void* self) {
    if (const auto node = Of(self).streams_.extract(id)) node.mapped()->OnClosed();
    return 0;
  }

  // These fail only for want of memory.
  static nghttp2_session* NewSession(GrpcConnection& self) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0) {
      throw std::bad_alloc();
    }
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, OnHeadersBegin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnStreamClosed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_stream_reset_rate_limit(options, kResetsAtOnce, kResetsEachSecond);
    nghttp2_session* session = nullptr;
    const int error = nghttp2_session_server_new2(&session, callbacks, &self, options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (error != 0) throw std::bad_alloc();
    return session;
  }
};

GrpcConnection::GrpcConnection(std::unique_ptr<net::ByteChannel> channel, net::PortCommons& commons,
                               const RpcRoutes& routes)
    : channel_(std::move(channel)),
      commons_(commons),
      routes_(routes),
      session_(Callbacks::NewSession(*this)) {}

GrpcConnection::~GrpcConnection() { nghttp2_session_del(session_); }

void GrpcConnection::Start() {
  constexpr nghttp2_settings_entry kSettings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxCalls},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, kStreamWindow},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, GrpcStream::kMaxHeaderBytes}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, kSettings, std::size(kSettings));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kConnectionWindow);
  channel_->Open([self = shared_from_this()](bool opened) {
    if (!opened) return self->Close();
    self->opened_ = true;
    self->Flush();
    self->Read();
  });
}

void GrpcConnection::Close() {
  if (std::exchange(closed_, true)) return;
  channel_->Close();
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream->OnClosed();
}

std::optional<GrpcConnection::Time> GrpcConnection::idle_since() const {
  return calls_ > 0 ? std::nullopt : std::optional(idle_since_);
}

std::shared_ptr<GrpcStream> GrpcConnection::Find(int32_t id) const {
  const auto found = streams_.find(id);
  return found != streams_.end() ? found->second : nullptr;
}

Status GrpcConnection::AddCall(const std::string& holder) {
  if (calls_ == 0) {
    if (!commons_.busy_places.Take(holder, 1)) {
      return WithRetryHint(
          ResourceExhausted("{} connections have open calls{}; retry later",
                            commons_.busy_places.HeldBy(holder), ShareNote(holder)),
          access::kOverloadRetryHint);
    }
    place_holder_ = holder;
  }
  ++calls_;
  return OkStatus();
}

void GrpcConnection::RemoveCall() {
  if (--calls_ > 0) return;
  commons_.busy_places.GiveBack(place_holder_, 1);
  idle_since_ = std::chrono::steady_clock::now();
}

std::optional<access::CallMemory> GrpcConnection::TakeStrangersPlace(int64_t bytes) {
  access::CallMemory memory = routes_.server.gate.StrangersMemory();
  if (strangers_ >= kFreeStrangers && !memory.Hold(bytes).ok()) {
    turned_away_ = true;
    return std::nullopt;
  }
  ++strangers_;
  return memory;
}

void GrpcConnection::Read() {
  if (closed_) return;
  channel_->ReadSome(read_buffer_, [this, self = shared_from_this()](size_t size) {
    if (closed_) return;
    const auto* bytes = reinterpret_cast<const uint8_t*>(read_buffer_.data());
    if (size == 0 || nghttp2_session_mem_recv(session_, bytes, size) < 0) return Close();
    if (!output_.empty() && IsOverrun()) return Close();
    last_read_ = std::chrono::steady_clock::now();
    pinged_.reset();
    FlushSoon();
    Read();
  });
}

// Whether a client that is not reading has provoked more replies than it has paid for.
bool GrpcConnection::IsOverrun() const {
  const size_t unsent = nghttp2_session_get_outbound_queue_size(session_);
  if (calls_ > 0) return unsent > kFramesOfACall * kMaxCalls;
  return turned_away_ || unsent > kFramesOfACall * (streams_.size() + 16);
}

void GrpcConnection::FlushSoon() {
  if (std::exchange(flush_posted_, true)) return;
  commons_.post([self = shared_from_this()] {
    self->flush_posted_ = false;
    self->Flush();
  });
}

void GrpcConnection::Flush() {
  if (closed_ || !opened_ || !output_.empty()) return;
  while (output_.size() < kWriteBytes) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    if (size < 0) return Close();
    if (size == 0) break;
    output_ += AsText(bytes, size);
  }
  if (!output_.empty()) return Write();
  turned_away_ = false;
  if (output_.capacity() > access::CallMemory::kFreeBytes) output_.shrink_to_fit();
  if (nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0) {
    Linger();
  }
}

void GrpcConnection::Write() {
  last_written_ = std::chrono::steady_clock::now();
  const std::string_view left = std::string_view(output_).substr(bytes_written_);
  channel_->WriteSome(left, [this, self = shared_from_this()](size_t size) {
    if (size == 0) return Close();
    bytes_written_ += size;
    if (bytes_written_ < output_.size()) return Write();
    output_.clear();
    bytes_written_ = 0;
    Flush();
  });
}

// Closing with input unread would reset the connection, and the client could lose the last answer.
void GrpcConnection::Linger() {
  if (lingering_since_) return;
  lingering_since_ = std::chrono::steady_clock::now();
  channel_->EndWrites();
}

void GrpcConnection::SayGoodbye() {
  if (std::exchange(said_goodbye_, true)) return;
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), NGHTTP2_NO_ERROR,
                        nullptr, 0);
}

void GrpcConnection::Tick(Time now, bool stopping) {
  const bool deaf = !output_.empty() && now > last_written_ + access::kStalledClientTime;
  const bool mute = (pinged_ && now > *pinged_ + kReplyTime) ||
                    (!greeted_ && (stopping || now > started_ + kReplyTime));
  const bool done = lingering_since_ && (stopping || now > *lingering_since_ + kReplyTime);
  if (deaf || mute || done) return Close();

  for (const auto& [id, stream] : streams_) stream->Tick(now);
  if (!streams_.empty() && !pinged_ && now > last_read_ + kSilenceBeforePing) {
    pinged_ = now;
    nghttp2_submit_ping(session_, NGHTTP2_FLAG_NONE, nullptr);
  }
  const std::chrono::seconds age = routes_.max_connection_age;
  if (!warned_ && age.count() > 0 && now > started_ + age) {
    warned_ = now;
    nghttp2_submit_shutdown_notice(session_);
  }
  if (stopping || (warned_ && now >= *warned_ + kGoodbyeTime)) SayGoodbye();
  Flush();
}

}  // namespace ropewalk::server::rpc
