// One client's connection: reads a request, waits for its answer, writes it, and starts again.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/http/http_codec.h"
#include "server/http/http_server.h"

namespace ropewalk::server::http {

// A read is always under way, and is what notices that the client has left.
class HttpConnection final : public net::PortConnection,
                             public std::enable_shared_from_this<HttpConnection> {
 public:
  // The last two outlive it.
  HttpConnection(std::unique_ptr<net::ByteChannel> channel, net::PortCommons& commons,
                 const HttpRouter& router);

  void Start() override;
  void Close() override;
  void Tick(Time now, bool stopping) override;
  bool closed() const override { return state_ == State::kClosed; }
  std::optional<Time> idle_since() const override;

 private:
  enum class State { kHead, kDelaying, kBody, kAnswering, kLingering, kClosed };
  struct Output {
    std::string bytes;
    bool last = false;
    HttpResponder::Written written;
  };
  class Responder;

  bool answering() const { return state_ == State::kAnswering; }
  void AwaitRequest();
  void Read();
  void OnRead(size_t bytes);
  void ParseHead();
  void ParseBody();
  void Refuse(int status, const Status& reason);
  void StartAnswering();
  void RespondAsPlanned();
  void LeavePlace();

  void Respond(HttpResponse response, bool whole, HttpResponder::Written written);
  void Queue(Output output);
  void Write();
  void OnWritten(size_t bytes);
  void OnAnswered();
  void Allow(std::chrono::seconds time);

  const std::unique_ptr<net::ByteChannel> channel_;
  net::PortCommons& commons_;
  const HttpRouter& router_;
  State state_ = State::kHead;
  Time waiting_since_;
  Time deadline_;

  std::array<char, size_t{16} << 10> read_buffer_;
  std::string input_;
  bool request_begun_ = false;
  std::optional<HttpCodec> codec_;
  HttpPlan plan_;
  HttpHeaders plan_headers_;
  std::optional<std::string> place_holder_;  // while it is busy

  // Tells a late call on an old request's responder from one that counts.
  uint64_t requests_answered_ = 0;
  bool keep_alive_ = false;
  bool answer_queued_ = false;
  std::function<void()> on_close_;
  std::deque<Output> outputs_;
  size_t bytes_written_ = 0;  // of the first output
};

}  // namespace ropewalk::server::http
