#include "server/http/http_server.h"

#include <pthread.h>

// clang-format off
#include <utility>  // first, since Boost 1.74 uses std::exchange without including it
#include <boost/asio/dispatch.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
// clang-format on
#include <atomic>
#include <chrono>
#include <list>
#include <optional>
#include <thread>

namespace ropewalk {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr uint32_t kMaxHeaderBytes = 16 << 10;
constexpr uint64_t kMaxBodyBytes = 64 << 10;
constexpr size_t kMaxConnections = 512;
// To send a whole request, idle time before it included, or to take a whole response.
constexpr std::chrono::seconds kTimeout{30};
constexpr std::chrono::seconds kLingerTime{2};
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};

class Connection;
using ConnectionList = std::list<Connection*>;  // the one that has waited longest comes first

// Reads a request, waits for its route to answer, writes the answer, and starts again.
class Connection final : public HttpResponder, public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const std::vector<HttpRoute>& routes, ConnectionList& all)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        routes_(routes),
        all_(all),
        place_(all.insert(all.end(), this)) {}

  ~Connection() override { all_.erase(place_); }

  void Read() {
    all_.splice(all_.end(), all_, place_);
    response_ = {};
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(kMaxBodyBytes);
    CloseAfter(kTimeout);
    // The header is read apart because Beast 1.74 skips the body limit when both arrive at once.
    http::async_read_header(socket_, buffer_, *parser_, Then(&Connection::OnHeader));
  }

  void Send(RouteResponse response) override {
    asio::post(socket_.get_executor(),
               [self = shared_from_this(), response = std::move(response)]() mutable {
                 self->Write(std::move(response));
               });
  }

  void Close() {
    error_code ignored;
    ignored = socket_.close(ignored);
    all_.splice(all_.end(), all_, place_);
  }

 private:
  using Step = void (Connection::*)(error_code);

  // One handler type for every step keeps Beast's templates to one copy each.
  struct Continuation {
    std::shared_ptr<Connection> self;
    Step step;
    void operator()(error_code error, size_t /*bytes*/) const { (*self.*step)(error); }
  };
  Continuation Then(Step step) { return {shared_from_this(), step}; }

  void CloseAfter(std::chrono::seconds timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self != nullptr && !error) self->Close();
    });
  }

  void OnHeader(error_code error) {
    if (error) return Refuse(error);
    http::async_read(socket_, buffer_, *parser_, Then(&Connection::OnRequest));
  }

  void OnRequest(error_code error) {
    if (error) return Refuse(error);
    timer_.cancel();
    auto& request = parser_->get();
    response_.version(request.version());
    response_.keep_alive(request.keep_alive());

    const std::string target(request.target());
    const std::string path = target.substr(0, target.find('?'));
    const std::string method(IsHead() ? "GET" : request.method_string());
    std::string allowed;
    for (const HttpRoute& route : routes_) {
      if (route.path != path) continue;
      if (route.method == method) {
        std::string query = target.substr(std::min(path.size() + 1, target.size()));
        return route.handle({std::move(query), std::move(request.body())}, shared_from_this());
      }
      allowed +=
          (allowed.empty() ? "" : ", ") + (route.method == "GET" ? "GET, HEAD" : route.method);
    }
    if (allowed.empty()) return Write({404, "no such route\n"});
    response_.set(http::field::allow, allowed);
    Write({405, "this route takes " + allowed + "\n"});
  }

  void Refuse(error_code error) {
    const bool from_parser = error.category() == error_code(http::error::bad_method).category();
    if (!from_parser || error == http::error::end_of_stream) return;
    response_.keep_alive(false);
    if (error == http::error::header_limit) {
      Write({431, fmt::format("the header is over {} bytes\n", kMaxHeaderBytes)});
    } else if (error == http::error::body_limit || error == http::error::buffer_overflow) {
      Write({413, fmt::format("the body is over {} bytes\n", kMaxBodyBytes)});
    } else {
      Write({400, fmt::format("not an HTTP/1.1 request: {}\n", error.message())});
    }
  }

  void Write(RouteResponse response) {
    response_.result(response.status);
    response_.set(http::field::content_type, response.content_type);
    response_.content_length(response.body.size());
    if (!IsHead()) response_.body() = std::move(response.body);
    CloseAfter(kTimeout);
    http::async_write(socket_, response_, Then(&Connection::OnWritten));
  }

  void OnWritten(error_code error) {
    if (error) return;
    if (response_.keep_alive()) return Read();
    CloseAfter(kLingerTime);
    Discard(socket_.shutdown(tcp::socket::shutdown_send, error));
  }

  // Closing with input unread would reset the connection, and the client could lose the response.
  void Discard(error_code error) {
    if (error) return;
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kMaxHeaderBytes), Then(&Connection::Discard));
  }

  bool IsHead() const { return parser_->get().method() == http::verb::head; }

  tcp::socket socket_;
  asio::steady_timer timer_;
  const std::vector<HttpRoute>& routes_;
  ConnectionList& all_;
  const ConnectionList::iterator place_;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes + kMaxBodyBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

class BeastServer final : public HttpServer {
 public:
  // Throws boost::system::system_error if it cannot listen.
  BeastServer(const ListenAddress& address, std::vector<HttpRoute> routes)
      : routes_(std::move(routes)),
        acceptor_(io_, tcp::resolver(io_)
                           .resolve(address.host, std::to_string(address.port),
                                    tcp::resolver::numeric_service)
                           .begin()
                           ->endpoint()),
        port_(acceptor_.local_endpoint().port()) {
    Accept();
    thread_ = std::jthread([this] {
      pthread_setname_np(pthread_self(), "rw-http");
      io_.run();
    });
  }

  ~BeastServer() override {
    io_.stop();
    thread_.join();
    stopped_ = true;
  }

  int port() const override { return port_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {  // usually out of file descriptors, which retrying at once would spin on
        retry_.expires_after(kAcceptRetryDelay);
        retry_.async_wait([this](error_code /*error*/) { Accept(); });
        return;
      }
      // The oldest makes room, so that idle connections cannot lock out a probe.
      if (connections_.size() >= kMaxConnections) connections_.front()->Close();
      error = socket.set_option(tcp::no_delay(true), error);
      Adopt(std::move(socket))->Read();
      Accept();
    });
  }

  // A route may drop its responder on any thread, but only ours may touch the list and the socket.
  std::shared_ptr<Connection> Adopt(tcp::socket socket) {
    return {new Connection(std::move(socket), routes_, connections_), [this](Connection* dropped) {
              std::unique_ptr<Connection> owned(dropped);
              if (!stopped_) asio::dispatch(io_, [deleted = std::move(owned)] {});
            }};
  }

  const std::vector<HttpRoute> routes_;
  ConnectionList connections_;
  std::atomic<bool> stopped_ = false;
  asio::io_context io_{1};
  asio::steady_timer retry_{io_};
  tcp::acceptor acceptor_;
  const int port_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const ListenAddress& address,
                                                        std::vector<HttpRoute> routes) {
  try {
    return std::make_unique<BeastServer>(address, std::move(routes));
  } catch (const boost::system::system_error& error) {
    return Unavailable("cannot listen for HTTP on {}: {}; change --host or --http-port",
                       address.ToString(), error.code().message());
  }
}

}  // namespace ropewalk
