#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/status.h"
#include "server/access/tls_material.h"

namespace ropewalk {

class ApiKeys;
class Metrics;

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
  Status Load(const CredentialOptions& options, Metrics& metrics);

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
  Metrics* metrics_ = nullptr;
  std::vector<Watched> watched_;

  mutable std::mutex mutex_;
  std::shared_ptr<const TlsMaterial> tls_;
  std::shared_ptr<const ApiKeys> keys_;

  std::condition_variable_any stopping_;
  std::jthread watcher_;
};

}  // namespace ropewalk
