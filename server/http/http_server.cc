#include "server/http/http_server.h"

#include <pthread.h>
#include <sys/resource.h>

// clang-format off
#include <utility>  // first, since Boost 1.74 uses std::exchange without including it
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
// clang-format on
#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "server/core/tls_material.h"
#include "server/http/connection.h"

namespace ropewalk {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::milliseconds;
using std::chrono::steady_clock;
using TlsStream = asio::ssl::stream<tcp::socket&>;

constexpr rlim_t kMaxConnections = 8192;
constexpr milliseconds kAcceptRetryDelay{100};
constexpr milliseconds kSweepInterval{1000};
constexpr milliseconds kStopTime{1000};
constexpr milliseconds kStoppingSweepInterval{10};

// Leaves half of the process's files to gRPC and the rest.
size_t ConnectionLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxConnections;
  const rlimit raised = {std::max(files.rlim_cur, std::min(files.rlim_max, 2 * kMaxConnections)),
                         files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min(kMaxConnections, files.rlim_cur / 2);
}

// Throws boost::system::system_error.
std::shared_ptr<asio::ssl::context> MakeTlsContext(const TlsMaterial& material) {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX* native = context->native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  SSL_CTX_set_options(native, SSL_OP_NO_RENEGOTIATION);
  // Without a name, a client that resumes a session under mutual TLS is refused.
  constexpr unsigned char kSessionName[] = "ropewalk";
  SSL_CTX_set_session_id_context(native, kSessionName, sizeof(kSessionName));
  context->use_certificate_chain(asio::buffer(material.certificate_chain));
  context->use_private_key(asio::buffer(material.private_key), asio::ssl::context::pem);
  if (!material.client_ca.empty()) {
    context->add_certificate_authority(asio::buffer(material.client_ca));
    SSL_CTX_set_verify(native, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return context;
}

class SocketChannel final : public HttpChannel {
 public:
  SocketChannel(tcp::socket socket, std::shared_ptr<asio::ssl::context> tls)
      : socket_(std::move(socket)), tls_context_(std::move(tls)) {
    if (tls_context_) tls_.emplace(socket_, *tls_context_);
  }

  void Open(std::function<void(bool)> opened) override {
    if (!tls_) return opened(true);
    tls_->async_handshake(TlsStream::server,
                          [opened = std::move(opened)](error_code error) { opened(!error); });
  }

  void ReadSome(std::span<char> into, Moved moved) override {
    const asio::mutable_buffer buffer(into.data(), into.size());
    if (tls_) return tls_->async_read_some(buffer, Completion{std::move(moved)});
    socket_.async_read_some(buffer, Completion{std::move(moved)});
  }

  void WriteSome(std::string_view bytes, Moved moved) override {
    const asio::const_buffer buffer(bytes.data(), bytes.size());
    if (tls_) return tls_->async_write_some(buffer, Completion{std::move(moved)});
    socket_.async_write_some(buffer, Completion{std::move(moved)});
  }

  void EndWrites() override {
    error_code ignored;
    ignored = socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void Close() override {
    error_code ignored;
    ignored = socket_.close(ignored);
  }

 private:
  struct Completion {
    Moved moved;
    void operator()(error_code error, size_t bytes) const { moved(error ? 0 : bytes); }
  };

  tcp::socket socket_;
  std::shared_ptr<asio::ssl::context> tls_context_;
  std::optional<TlsStream> tls_;
};

// Takes tasks for the server's thread, and drops those that come after it has gone.
struct Inbox {
  std::mutex mutex;
  asio::io_context* io = nullptr;

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex);
    if (io != nullptr) asio::post(*io, std::move(task));
  }
};

class AsioServer final : public HttpServer {
 public:
  // Throws boost::system::system_error if it cannot listen.
  AsioServer(const ListenAddress& address, HttpRouter router, TlsSource tls)
      : tls_source_(std::move(tls)),
        acceptor_(io_, tcp::resolver(io_)
                           .resolve(address.host, std::to_string(address.port),
                                    tcp::resolver::numeric_service)
                           .begin()
                           ->endpoint()),
        port_(acceptor_.local_endpoint().port()) {
    inbox_->io = &io_;
    commons_.router = std::move(router);
    commons_.post = [inbox = inbox_](std::function<void()> task) { inbox->Post(std::move(task)); };
    Accept();
    thread_ = std::jthread([this] {
      pthread_setname_np(pthread_self(), "rw-http");
      io_.run();
    });
  }

  ~AsioServer() override {
    inbox_->Post([this] {
      stop_by_ = steady_clock::now() + kStopTime;
      error_code ignored;
      ignored = acceptor_.close(ignored);
      Sweep();
    });
    thread_.join();
    const std::lock_guard lock(inbox_->mutex);
    inbox_->io = nullptr;
  }

  int port() const override { return port_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (stop_by_) return;
      if (error) {  // usually out of file descriptors, which retrying at once would spin on
        retry_.expires_after(kAcceptRetryDelay);
        retry_.async_wait([this](error_code /*error*/) { Accept(); });
        return;
      }
      error = socket.set_option(tcp::no_delay(true), error);
      if (MakeRoom() && RefreshTls()) {
        auto channel = std::make_unique<SocketChannel>(std::move(socket), tls_context_);
        const auto connection = std::make_shared<HttpConnection>(std::move(channel), commons_);
        connections_.push_back(connection);
        connection->Start();
        if (!sweeping_) Sweep();
      }
      Accept();
    });
  }

  // The connection that has waited longest gives way, so that idle ones cannot lock out a probe.
  bool MakeRoom() {
    if (connections_.size() >= max_connections_) ForgetClosed();
    if (connections_.size() < max_connections_) return true;
    std::shared_ptr<HttpConnection> oldest;
    for (const auto& weak : connections_) {
      const auto connection = weak.lock();
      if (connection->answering()) continue;
      if (!oldest || connection->waiting_since() < oldest->waiting_since()) oldest = connection;
    }
    if (oldest) oldest->Close();
    return oldest != nullptr;
  }

  void ForgetClosed() {
    std::erase_if(connections_, [](const auto& weak) {
      const auto connection = weak.lock();
      return !connection || connection->closed();
    });
  }

  // False if TLS is on and there has never been a usable certificate.
  bool RefreshTls() {
    const std::shared_ptr<const TlsMaterial> material = tls_source_ ? tls_source_() : nullptr;
    if (!material) return true;
    if (std::exchange(tls_generation_, material->generation) != material->generation) {
      try {
        tls_context_ = MakeTlsContext(*material);
      } catch (const boost::system::system_error& error) {
        LogError("the HTTP port cannot use the new certificate: {}", error.what());
      }
    }
    return tls_context_ != nullptr;
  }

  // Closes the connections that are late. It repeats only while there are any, so that an idle
  // server sleeps.
  void Sweep() {
    const steady_clock::time_point now = steady_clock::now();
    for (const auto& weak : connections_) {
      const auto connection = weak.lock();
      if (!connection) continue;
      const bool stopped = stop_by_ && (now >= *stop_by_ || !connection->answering());
      if (stopped || now >= connection->deadline()) connection->Close();
    }
    ForgetClosed();
    if (stop_by_ && connections_.empty()) return io_.stop();
    sweeping_ = !connections_.empty();
    if (!sweeping_) return;
    sweep_.expires_after(stop_by_ ? kStoppingSweepInterval : kSweepInterval);
    sweep_.async_wait([this](error_code error) {
      if (!error) Sweep();
    });
  }

  const size_t max_connections_ = ConnectionLimit();
  const TlsSource tls_source_;
  std::optional<int64_t> tls_generation_;
  std::shared_ptr<asio::ssl::context> tls_context_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  // The rest are kept for probes, and for telling clients to come back later.
  HttpCommons commons_{static_cast<int64_t>(max_connections_ - max_connections_ / 8)};
  std::vector<std::weak_ptr<HttpConnection>> connections_;
  std::optional<steady_clock::time_point> stop_by_;
  bool sweeping_ = false;

  asio::io_context io_{1};
  asio::steady_timer retry_{io_};
  asio::steady_timer sweep_{io_};
  tcp::acceptor acceptor_;
  const int port_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const ListenAddress& address,
                                                        HttpRouter router, TlsSource tls) {
  try {
    return std::make_unique<AsioServer>(address, std::move(router), std::move(tls));
  } catch (const boost::system::system_error& error) {
    return Unavailable("cannot listen for HTTP on {}: {}; change --host or --http-port",
                       address.ToString(), error.code().message());
  }
}

}  // namespace ropewalk
