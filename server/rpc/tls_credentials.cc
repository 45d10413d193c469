// gRPC's own file watcher adopts a bad pair, and then fails every handshake. Its C API can instead
// ask us for checked material.
#include "server/rpc/tls_credentials.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <atomic>
#include <type_traits>

namespace ropewalk {
namespace {

class Fetcher {
 public:
  explicit Fetcher(const Gate& gate) : gate_(gate) {}

  grpc_server_credentials* MakeCredentials() {
    const auto clients = gate_.tls()->client_ca.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, Fetch, this));
  }

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* fetcher, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<Fetcher*>(fetcher);
    const std::shared_ptr<const TlsMaterial> tls = self.gate_.tls();
    if (self.given_.exchange(tls->generation) == tls->generation) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pair = {tls->private_key.c_str(),
                                             tls->certificate_chain.c_str()};
    // gRPC 1.51 insists on authorities, even when it asks no client for a certificate.
    const std::string& roots = tls->client_ca.empty() ? tls->certificate_chain : tls->client_ca;
    *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Gate& gate_;
  std::atomic<int64_t> given_ = 0;
};

// In newer versions of gRPC, the base class holds the C object itself.
template <typename Base, bool = std::is_abstract_v<Base>>
class FetchingCredentials final : private Fetcher, public Base {
 public:
  explicit FetchingCredentials(const Gate& gate) : Fetcher(gate), Base(MakeCredentials()) {}
};

template <typename Base>
class FetchingCredentials<Base, true> final : private Fetcher, public Base {
 public:
  explicit FetchingCredentials(const Gate& gate) : Fetcher(gate), credentials_(MakeCredentials()) {}
  ~FetchingCredentials() override { grpc_server_credentials_release(credentials_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* credentials_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> ReloadingTlsCredentials(const Gate& gate) {
  return std::make_shared<FetchingCredentials<grpc::ServerCredentials>>(gate);
}

}  // namespace ropewalk
