#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/status.h"
#include "server/access/caller.h"
#include "server/metrics/metrics.h"

namespace ropewalk::server::access {

// Holds only SHA-256 digests, so the time that a look-up takes says nothing about a key. No error
// quotes a key.
class ApiKeys {
 public:
  struct Holder {
    std::string name;
    Role role = Role::kUser;
    Grants grants;
  };

  // `key` is the secret itself, or "sha256:" and its digest in hex.
  Status Add(Holder holder, std::string_view key);
  // Lines of `NAME KEY [user|admin] [weights] [priority]`, of which there must be one. A # starts a
  // comment.
  Status AddLines(std::string_view text);

  // Null for an unknown key.
  const Holder* Find(std::string_view key) const;
  bool has_several_names() const { return has_several_names_; }
  size_t size() const { return by_digest_.size(); }

 private:
  Status AddLine(std::string_view line);

  std::map<std::string, Holder> by_digest_;
  bool has_several_names_ = false;
};

// What both ports need for TLS, in PEM.
struct TlsMaterial {
  std::string certificate_chain;
  std::string private_key;
  std::string client_ca;   // if not empty, every client must show a certificate that it signed
  int64_t generation = 0;  // rises with each reload
  int64_t expiry_unix_seconds = 0;
};

// Checks that a handshake could use the material today, and fills in the expiry.
Status CheckTlsMaterial(TlsMaterial& material);

// An empty string is a setting that was not given.
struct CredentialOptions {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string api_keys_file;
  std::string api_key;
  std::string admin_api_key;
};

// The server's certificate and API keys, kept in step with their files. A change that is not
// valid is logged, and leaves the old ones in use. Thread-safe once Load has returned.
class Credentials {
 public:
  // Without this call there is no TLS and there are no keys. `metrics` outlives this object.
  Status Load(const CredentialOptions& options, metrics::Metrics& metrics);

  // Each is null for the server's whole life, or never.
  std::shared_ptr<const TlsMaterial> tls() const;
  std::shared_ptr<const ApiKeys> keys() const;

 private:
  using Texts = std::vector<std::string>;

  // Files that only make sense together.
  struct Watched {
    const char* what;
    std::vector<std::string> paths;
    Status (Credentials::*adopt)(const Texts&);
    StatusOr<Texts> tried = Texts();
    StatusOr<Texts> last_seen = Texts();
  };

  Status AdoptTls(const Texts& texts);
  Status AdoptKeys(const Texts& texts);
  void Poll(Watched& files);
  void CountReload(const Watched& files, const char* outcome, int count);

  CredentialOptions options_;
  metrics::Metrics* metrics_ = nullptr;
  std::vector<Watched> watched_;

  mutable std::mutex mutex_;
  std::shared_ptr<const TlsMaterial> tls_;
  std::shared_ptr<const ApiKeys> keys_;

  std::condition_variable_any stopping_;
  std::jthread watcher_;
};

}  // namespace ropewalk::server::access
