#include "server/net/port.h"

#include <pthread.h>
#include <sys/resource.h>

// clang-format off
#include <utility>  // first, since Boost 1.74 uses std::exchange without including it
#include <boost/asio/executor_work_guard.hpp>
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
#include "server/access/credentials.h"

namespace ropewalk::server::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::milliseconds;
using std::chrono::steady_clock;
using TlsStream = asio::ssl::stream<tcp::socket&>;

constexpr rlim_t kMaxConnections = 8192;
// A connection's buffers and parser, and OpenSSL's.
constexpr int64_t kConnectionBytes = 64 << 10;
constexpr int64_t kTlsBytes = 128 << 10;
// No key can have this name.
constexpr char kConnectionsHolder[] = "(connections)";
constexpr milliseconds kAcceptRetryDelay{100};
constexpr milliseconds kSweepInterval{1000};
constexpr milliseconds kStopTime{1000};
constexpr milliseconds kStoppingSweepInterval{10};

// Two ports leave a fifth of the process's files to the rest.
size_t ConnectionsThatFilesAllow() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxConnections;
  const rlimit raised = {std::max(files.rlim_cur, std::min(files.rlim_max, 3 * kMaxConnections)),
                         files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min(kMaxConnections, files.rlim_cur / 5 * 2);
}

int ChooseHttp2(SSL* /*connection*/, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void* /*data*/) {
  static constexpr unsigned char kOurs[] = {2, 'h', '2'};
  const int outcome = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, kOurs,
                                            sizeof(kOurs), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// Throws boost::system::system_error.
std::shared_ptr<asio::ssl::context> MakeTlsContext(const access::TlsMaterial& material,
                                                   bool http2) {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX* native = context->native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  SSL_CTX_set_options(native, SSL_OP_NO_RENEGOTIATION);
  if (http2) SSL_CTX_set_alpn_select_cb(native, ChooseHttp2, nullptr);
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

class SocketChannel final : public ByteChannel {
 public:
  SocketChannel(tcp::socket socket, std::shared_ptr<asio::ssl::context> tls,
                std::shared_ptr<Shares> memory)
      : socket_(std::move(socket)), tls_context_(std::move(tls)), memory_(std::move(memory)) {
    if (tls_context_) tls_.emplace(socket_, *tls_context_);
    memory_->Force(kConnectionsHolder, Bytes(tls_.has_value()));
  }
  ~SocketChannel() override { memory_->GiveBack(kConnectionsHolder, Bytes(tls_.has_value())); }

  static int64_t Bytes(bool tls) { return kConnectionBytes + (tls ? kTlsBytes : 0); }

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
  std::shared_ptr<Shares> memory_;
};

// Takes tasks for the port's thread, and drops those that come after it has gone.
struct Inbox {
  std::mutex mutex;
  asio::io_context* io = nullptr;

  void Post(Task task) {
    const std::lock_guard lock(mutex);
    if (io != nullptr) asio::post(*io, std::move(task));
  }
};

class AsioPort final : public Port {
 public:
  // Throws boost::system::system_error if it cannot listen.
  AsioPort(PortOptions options, Maker make) : options_(std::move(options)), make_(std::move(make)) {
    if (const std::optional<ListenAddress>& address = options_.address) {
      acceptor_ = tcp::acceptor(io_, tcp::resolver(io_)
                                         .resolve(address->host, std::to_string(address->port),
                                                  tcp::resolver::numeric_service)
                                         .begin()
                                         ->endpoint());
      number_ = acceptor_.local_endpoint().port();
      Accept();
    }
    inbox_->io = &io_;
    thread_ = std::jthread([this] {
      pthread_setname_np(pthread_self(), options_.http2 ? "rw-grpc" : "rw-http");
      const auto until_stopped = asio::make_work_guard(io_);
      io_.run();
    });
  }

  ~AsioPort() override {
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

  int number() const override { return number_; }

  void Adopt(int socket) override {
    inbox_->Post([this, socket] { Serve(tcp::socket(io_, tcp::v4(), socket), nullptr); });
  }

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
      error = socket.set_option(tcp::socket::keep_alive(true), error);
      if (MakeRoom() && RefreshTls()) Serve(std::move(socket), tls_context_);
      Accept();
    });
  }

  void Serve(tcp::socket socket, std::shared_ptr<asio::ssl::context> tls) {
    const std::shared_ptr<PortConnection> connection =
        make_(std::make_unique<SocketChannel>(std::move(socket), std::move(tls), options_.memory),
              commons_);
    connections_.push_back(connection);
    connection->Start();
    if (!sweeping_) Sweep();
  }

  // Idle connections give way, so that they cannot lock out a probe.
  bool MakeRoom() {
    if (std::ssize(connections_) >= max_connections_) ForgetClosed();
    if (std::ssize(connections_) < max_connections_) return true;
    std::shared_ptr<PortConnection> oldest;
    for (const auto& weak : connections_) {
      const auto connection = weak.lock();
      if (!connection->idle_since()) continue;
      if (!oldest || connection->idle_since() < oldest->idle_since()) oldest = connection;
    }
    if (oldest) oldest->Close();
    return oldest != nullptr;
  }

  std::shared_ptr<const access::TlsMaterial> Material() const {
    return options_.tls ? options_.tls() : nullptr;
  }

  void ForgetClosed() {
    std::erase_if(connections_, [](const auto& weak) {
      const auto connection = weak.lock();
      return !connection || connection->closed();
    });
  }

  // False if TLS is on and there has never been a usable certificate.
  bool RefreshTls() {
    const std::shared_ptr<const access::TlsMaterial> material = Material();
    if (!material) return true;
    if (std::exchange(tls_generation_, material->generation) != material->generation) {
      try {
        tls_context_ = MakeTlsContext(*material, options_.http2);
      } catch (const boost::system::system_error& error) {
        LogError("port {} cannot use the new certificate: {}", number_, error.what());
      }
    }
    return tls_context_ != nullptr;
  }

  // It repeats only while there are connections, so that an idle server sleeps.
  void Sweep() {
    const steady_clock::time_point now = steady_clock::now();
    for (const auto& weak : connections_) {
      const auto connection = weak.lock();
      if (!connection || connection->closed()) continue;
      connection->Tick(now, stop_by_.has_value());
      if (stop_by_ && now >= *stop_by_) connection->Close();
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

  const PortOptions options_;
  const Maker make_;
  const int64_t max_connections_ =
      std::min(static_cast<int64_t>(ConnectionsThatFilesAllow()),
               options_.memory->limit() / 4 / SocketChannel::Bytes(Material() != nullptr));
  std::optional<int64_t> tls_generation_;
  std::shared_ptr<asio::ssl::context> tls_context_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  PortCommons commons_{[inbox = inbox_](Task task) { inbox->Post(std::move(task)); },
                       Shares(max_connections_ - max_connections_ / 8)};
  std::vector<std::weak_ptr<PortConnection>> connections_;
  std::optional<steady_clock::time_point> stop_by_;
  bool sweeping_ = false;

  asio::io_context io_{1};
  asio::steady_timer retry_{io_};
  asio::steady_timer sweep_{io_};
  tcp::acceptor acceptor_{io_};
  int number_ = 0;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Port>> Port::Open(PortOptions options, Maker make) {
  const std::string address = options.address ? options.address->ToString() : "no port";
  try {
    return std::make_unique<AsioPort>(std::move(options), std::move(make));
  } catch (const boost::system::system_error& error) {
    return Unavailable("{}: {}", address, error.code().message());
  }
}

}  // namespace ropewalk::server::net
