#include "server/http/connection.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/retry_hint.h"
#include "server/access/limits.h"

namespace ropewalk::server::http {
namespace {

using std::chrono::seconds;

// Longer than the minute for which proxies keep a connection, so that they close it first.
constexpr seconds kIdleTime{75};
constexpr seconds kRequestTime{60};
constexpr seconds kLingerTime{2};
constexpr size_t kMaxReadAheadBytes = size_t{64} << 10;

}  // namespace

class HttpConnection::Responder final : public HttpResponder {
 public:
  explicit Responder(HttpConnection& connection)
      : connection_(connection.weak_from_this()),
        request_(connection.requests_answered_),
        post_(connection.commons_.post) {}

  ~Responder() override {
    Post({}, [](HttpConnection& connection, const Written& /*written*/) {
      if (!connection.answer_queued_) connection.Close();
    });
  }

  void Send(HttpResponse response, Written written) override {
    Respond(std::move(response), /*whole=*/true, std::move(written));
  }

  void Begin(HttpResponse response, Written written) override {
    Respond(std::move(response), /*whole=*/false, std::move(written));
  }

  void Write(std::string piece, bool last, Written written) override {
    Post(std::move(written),
         [piece = std::move(piece), last](HttpConnection& connection, Written then) {
           connection.Queue({connection.codec_->Frame(piece, last), last, std::move(then)});
         });
  }

  void OnClose(std::function<void()> left) override {
    Post([left](bool /*written*/) { left(); },
         [left](HttpConnection& connection, const Written& /*written*/) {
           connection.on_close_ = left;
         });
  }

 private:
  void Respond(HttpResponse response, bool whole, Written written) {
    Post(std::move(written),
         [response = std::move(response), whole](HttpConnection& connection, Written then) mutable {
           connection.Respond(std::move(response), whole, std::move(then));
         });
  }

  // Runs `step` if the request is still open, and otherwise fails `written`.
  void Post(Written written, std::function<void(HttpConnection&, Written)> step) {
    post_([weak = connection_, request = request_, written = std::move(written),
           step = std::move(step)]() mutable {
      const auto connection = weak.lock();
      if (connection && connection->answering() && connection->requests_answered_ == request) {
        step(*connection, std::move(written));
      } else if (written) {
        written(false);
      }
    });
  }

  const std::weak_ptr<HttpConnection> connection_;
  const uint64_t request_;
  const std::function<void(Task)> post_;
};

HttpConnection::HttpConnection(std::unique_ptr<net::ByteChannel> channel, net::PortCommons& commons,
                               const HttpRouter& router)
    : channel_(std::move(channel)), commons_(commons), router_(router) {
  AwaitRequest();
}

void HttpConnection::Start() {
  channel_->Open([self = shared_from_this()](bool opened) {
    if (!opened) return self->Close();
    self->Read();
  });
}

void HttpConnection::Close() {
  if (closed()) return;
  LeavePlace();
  state_ = State::kClosed;
  channel_->Close();
  if (const auto left = std::exchange(on_close_, nullptr)) left();
  // The outputs stay, since a write may still be looking at the first.
  for (Output& output : outputs_) {
    if (const auto written = std::exchange(output.written, nullptr)) written(false);
  }
}

void HttpConnection::Tick(Time now, bool stopping) {
  if (state_ == State::kDelaying && now >= deadline_) return RespondAsPlanned();
  if (now >= deadline_ || (stopping && !answering())) Close();
}

std::optional<HttpConnection::Time> HttpConnection::idle_since() const {
  return place_holder_ ? std::nullopt : std::optional(waiting_since_);
}

void HttpConnection::Allow(seconds time) { deadline_ = std::chrono::steady_clock::now() + time; }

void HttpConnection::AwaitRequest() {
  state_ = State::kHead;
  waiting_since_ = std::chrono::steady_clock::now();
  Allow(kIdleTime);
  request_begun_ = false;
  codec_.emplace();
}

void HttpConnection::Read() {
  if (closed()) return;
  channel_->ReadSome(read_buffer_,
                     [self = shared_from_this()](size_t bytes) { self->OnRead(bytes); });
}

void HttpConnection::OnRead(size_t bytes) {
  if (bytes == 0) return Close();
  if (state_ != State::kLingering && state_ != State::kDelaying) {
    input_.append(read_buffer_.data(), bytes);
  }
  if (state_ == State::kHead) {
    ParseHead();
  } else if (state_ == State::kBody) {
    ParseBody();
  }
  if (answering() && input_.size() > kMaxReadAheadBytes) {
    keep_alive_ = false;  // so what follows can be dropped, and a close is still noticed
    input_.clear();
  }
  Read();
}

void HttpConnection::ParseHead() {
  if (!input_.empty() && !std::exchange(request_begun_, true)) Allow(kRequestTime);
  if (const auto fault = codec_->ReadHead(input_)) {
    StartAnswering();
    keep_alive_ = false;
    return Respond({fault->status, fault->reason + "\n"}, /*whole=*/true, {});
  }
  if (!codec_->has_head()) return;

  plan_ = router_(codec_->Head());
  plan_headers_ = std::move(plan_.headers);
  if (plan_.slow) {
    state_ = State::kDelaying;
    deadline_ = std::chrono::steady_clock::now() + access::kSlowRefusalTime;
    return;
  }
  if (plan_.response) return RespondAsPlanned();
  state_ = State::kBody;
  ParseBody();
  if (state_ == State::kBody && codec_->expects_continue()) {
    Queue({"HTTP/1.1 100 Continue\r\n\r\n"});
  }
}

void HttpConnection::ParseBody() {
  if (const auto fault = codec_->ReadBody(input_, plan_.max_body_bytes)) {
    return Refuse(fault->status, InvalidArgument("{}", fault->reason));
  }
  const access::Caller& caller = plan_.caller;
  const auto body_bytes = static_cast<int64_t>(codec_->body().capacity());
  if (const Status room = caller.memory.GrowTo(access::CallMemory::kCallBytes + body_bytes);
      !room.ok()) {
    return Refuse(RetryHint(room) ? 429 : 413, room);
  }
  if (!codec_->complete()) return;
  if (!commons_.busy_places.Take(caller.holder, 1)) {
    const Status full =
        ResourceExhausted("{} HTTP requests are open{}; try again later",
                          commons_.busy_places.HeldBy(caller.holder), ShareNote(caller.holder));
    return Refuse(429, WithRetryHint(full, access::kOverloadRetryHint));
  }
  place_holder_ = caller.holder;
  StartAnswering();
  std::exchange(plan_, {}).handle(std::move(codec_->body()), std::make_shared<Responder>(*this));
}

void HttpConnection::Refuse(int status, const Status& reason) {
  StartAnswering();
  keep_alive_ = false;
  std::string().swap(codec_->body());
  Respond(std::exchange(plan_, {}).refuse(status, reason), /*whole=*/true, {});
}

void HttpConnection::StartAnswering() {
  // What came during a delay was dropped.
  keep_alive_ = state_ != State::kDelaying && codec_->complete() && codec_->keep_alive();
  state_ = State::kAnswering;
  answer_queued_ = false;
  if (outputs_.empty()) deadline_ = Time::max();
}

void HttpConnection::RespondAsPlanned() {
  StartAnswering();
  Respond(*std::exchange(plan_, {}).response, /*whole=*/true, {});
}

void HttpConnection::LeavePlace() {
  if (const auto holder = std::exchange(place_holder_, std::nullopt)) {
    commons_.busy_places.GiveBack(*holder, 1);
  }
}

void HttpConnection::Respond(HttpResponse response, bool whole, HttpResponder::Written written) {
  // A client of a server that is going away should connect again, perhaps to another.
  if (response.status == 503) keep_alive_ = false;
  std::ranges::move(std::exchange(plan_headers_, {}), std::back_inserter(response.headers));
  Queue({codec_->Write(response, whole, keep_alive_), whole, std::move(written)});
}

void HttpConnection::Queue(Output output) {
  answer_queued_ = output.last;
  outputs_.push_back(std::move(output));
  if (outputs_.size() == 1) Write();
}

void HttpConnection::Write() {
  const std::string_view left = std::string_view(outputs_.front().bytes).substr(bytes_written_);
  if (answering()) Allow(access::kStalledClientTime);
  if (left.empty()) return commons_.post([self = shared_from_this()] { self->OnWritten(0); });
  channel_->WriteSome(left, [self = shared_from_this()](size_t bytes) {
    if (bytes == 0) return self->Close();
    self->OnWritten(bytes);
  });
}

void HttpConnection::OnWritten(size_t bytes) {
  if (closed()) return;
  bytes_written_ += bytes;
  if (bytes_written_ < outputs_.front().bytes.size()) return Write();

  const Output done = std::move(outputs_.front());
  outputs_.pop_front();
  bytes_written_ = 0;
  if (answering()) deadline_ = Time::max();
  if (done.written) done.written(true);
  if (done.last) return OnAnswered();
  if (!outputs_.empty()) Write();
}

void HttpConnection::OnAnswered() {
  LeavePlace();
  ++requests_answered_;
  on_close_ = nullptr;
  if (keep_alive_) {
    AwaitRequest();
    return ParseHead();
  }
  // Closing with input unread would reset the connection, and the client could lose the response.
  state_ = State::kLingering;
  Allow(kLingerTime);
  channel_->EndWrites();
}

StatusOr<std::unique_ptr<net::Port>> ServeHttp(net::PortOptions options, HttpRouter router) {
  auto port = net::Port::Open(
      std::move(options), [router = std::move(router)](std::unique_ptr<net::ByteChannel> channel,
                                                       net::PortCommons& commons) {
        return std::make_shared<HttpConnection>(std::move(channel), commons, router);
      });
  if (port.ok()) return port;
  return Unavailable("cannot listen for HTTP on {}; change --host or --http-port",
                     Message(port.status()));
}

}  // namespace ropewalk::server::http
