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

#include "base/shares.h"
#include "server/http/channel.h"
#include "server/http/http_server.h"
#include "server/http/request_reader.h"

namespace ropewalk {

// What a server's connections share.
struct HttpCommons {
  explicit HttpCommons(int64_t max_open_requests) : open_requests(max_open_requests) {}

  HttpRouter router;
  // Runs a task on the server's thread. Any thread may call it, even once the server is gone.
  std::function<void(std::function<void()>)> post;
  Shares open_requests;
  Shares partial_body_bytes{int64_t{256} << 20};
};

// For the server's thread alone. A read is always under way, and is what keeps it alive and what
// notices that the client has left.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  using Time = std::chrono::steady_clock::time_point;

  HttpConnection(std::unique_ptr<HttpChannel> channel, HttpCommons& commons);

  void Start();
  void Close();

  bool closed() const { return state_ == State::kClosed; }
  // Whether closing it would cut an answer short.
  bool answering() const { return state_ == State::kAnswering; }
  // When it began to wait for its present request.
  Time waiting_since() const { return waiting_since_; }
  // When it should be closed, unless something happens first.
  Time deadline() const { return deadline_; }

 private:
  enum class State { kHead, kBody, kAnswering, kLingering, kClosed };
  struct Output {
    std::string bytes;
    bool last = false;
    HttpResponder::Written written;
  };
  class Responder;

  void AwaitRequest();
  void Read();
  void OnRead(size_t bytes);
  void ParseHead();
  void ParseBody();
  void Refuse(int status, std::string_view reason);
  void StartAnswering();
  void ForgetPartialBody();

  void Respond(HttpResponse response, bool whole, HttpResponder::Written written);
  std::string Frame(std::string_view piece, bool last) const;
  void Queue(Output output);
  void Write();
  void OnWritten(size_t bytes);
  void OnAnswered();
  void Allow(std::chrono::seconds time);

  const std::unique_ptr<HttpChannel> channel_;
  HttpCommons& commons_;
  State state_ = State::kHead;
  Time waiting_since_;
  Time deadline_;

  std::array<char, size_t{16} << 10> read_buffer_;
  std::string input_;
  bool request_begun_ = false;
  std::optional<RequestReader> reader_;
  HttpPlan plan_;
  HttpHeaders plan_headers_;
  std::string holder_;
  int64_t counted_body_bytes_ = 0;

  // Tells a late call on an old request's responder from one that counts.
  uint64_t requests_answered_ = 0;
  bool keep_alive_ = false;
  bool answer_queued_ = false;
  std::function<void()> on_close_;
  std::deque<Output> outputs_;
  size_t bytes_written_ = 0;  // of the first output
};

}  // namespace ropewalk
