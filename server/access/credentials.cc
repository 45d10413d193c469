#include "server/access/credentials.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <pthread.h>

#include <chrono>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "server/metrics/metrics.h"

namespace ropewalk::server::access {
namespace {

constexpr int64_t kMaxFileBytes = 4 << 20;
// Contents are compared, since Kubernetes swaps a link and other tools keep the old time.
constexpr std::chrono::milliseconds kPollInterval{500};

StatusOr<std::vector<std::string>> ReadAll(const std::vector<std::string>& paths) {
  std::vector<std::string> texts;
  for (const std::string& path : paths) {
    RW_ASSIGN_OR_RETURN(std::string text, ReadWholeFile(path, kMaxFileBytes));
    if (text.empty()) return InvalidArgument("{} is empty", path);
    texts.push_back(std::move(text));
  }
  return texts;
}

Status AddOne(ApiKeys& keys, ApiKeys::Holder holder, std::string_view key) {
  if (key.empty()) return OkStatus();
  // llama-server takes a list here.
  if (key.find(',') != std::string_view::npos) {
    return InvalidArgument("it takes one key, without commas; put several in --api-keys-file");
  }
  return keys.Add(std::move(holder), key);
}

}  // namespace

Status Credentials::Load(const CredentialOptions& options, metrics::Metrics& metrics) {
  options_ = options;
  metrics_ = &metrics;
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return InvalidArgument("--tls-cert and --tls-key go together");
  }
  if (!options.tls_cert.empty()) {
    watched_.push_back({"tls", {options.tls_cert, options.tls_key}, &Credentials::AdoptTls});
    if (!options.tls_client_ca.empty()) watched_.back().paths.push_back(options.tls_client_ca);
  } else if (!options.tls_client_ca.empty()) {
    return InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (!options.api_keys_file.empty()) {
    watched_.push_back({"api_keys", {options.api_keys_file}, &Credentials::AdoptKeys});
  } else if (!options.api_key.empty() || !options.admin_api_key.empty()) {
    RW_RETURN_IF_ERROR(AdoptKeys({}));
  }
  if (watched_.empty()) return OkStatus();

  for (Watched& files : watched_) {
    files.tried = files.last_seen = ReadAll(files.paths);
    RW_RETURN_IF_ERROR(files.tried.status());
    RW_RETURN_IF_ERROR((this->*files.adopt)(*files.tried));
    for (const char* outcome : {"ok", "failed"}) CountReload(files, outcome, 0);
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "rw-credentials");
    while (!stop.stop_requested()) {
      for (Watched& files : watched_) Poll(files);
      std::unique_lock lock(mutex_);
      stopping_.wait_for(lock, stop, kPollInterval, [] { return false; });
    }
  });
  return OkStatus();
}

std::shared_ptr<const TlsMaterial> Credentials::tls() const {
  const std::lock_guard lock(mutex_);
  return tls_;
}

std::shared_ptr<const ApiKeys> Credentials::keys() const {
  const std::lock_guard lock(mutex_);
  return keys_;
}

Status Credentials::AdoptTls(const Texts& texts) {
  auto material = std::make_shared<TlsMaterial>(
      TlsMaterial{texts[0], texts[1], texts.size() > 2 ? texts[2] : ""});
  RW_RETURN_IF_ERROR(CheckTlsMaterial(*material));
  metrics_
      ->Gauge("tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires.")
      .Set(static_cast<double>(material->expiry_unix_seconds));
  const std::lock_guard lock(mutex_);
  material->generation = tls_ == nullptr ? 1 : tls_->generation + 1;
  tls_ = std::move(material);
  return OkStatus();
}

Status Credentials::AdoptKeys(const Texts& texts) {
  auto keys = std::make_shared<ApiKeys>();
  RW_RETURN_IF_ERROR(WithContext(AddOne(*keys, {"default"}, options_.api_key), "--api-key"));
  RW_RETURN_IF_ERROR(WithContext(AddOne(*keys, {"admin", Role::kAdmin}, options_.admin_api_key),
                                 "--admin-api-key"));
  for (const std::string& text : texts) {
    RW_RETURN_IF_ERROR(WithContext(keys->AddLines(text), options_.api_keys_file));
  }
  const std::lock_guard lock(mutex_);
  keys_ = std::move(keys);
  return OkStatus();
}

void Credentials::Poll(Watched& files) {
  const StatusOr<Texts> now = ReadAll(files.paths);
  // A change must hold for one interval, so that a half-written file or pair is never judged.
  if (std::exchange(files.last_seen, now) != now || files.tried == now) return;
  files.tried = now;
  const Status status = now.ok() ? (this->*files.adopt)(*now) : now.status();
  CountReload(files, status.ok() ? "ok" : "failed", 1);
  if (status.ok()) return LogInfo("reloaded {}", files.paths.front());
  LogError("not reloading {}, so the old contents stay in use: {}", files.paths.front(),
           Message(status));
}

void Credentials::CountReload(const Watched& files, const char* outcome, int count) {
  metrics_
      ->Counter("credential_reloads_total", "Changes to the certificate or key files, by outcome.",
                {{"what", files.what}, {"outcome", outcome}})
      .Increment(count);
}

}  // namespace ropewalk::server::access
