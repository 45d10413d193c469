// The flags that say which server a command talks to.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/cli/commands.h"
#include "client/cpp/client.h"

namespace ropewalk::cli {

struct Connection {
  std::shared_ptr<void> local_server;  // null for --server; first, so that it is dropped last
  Client client;
  CallOptions call;
};

struct ConnectionFlags {
  void AddTo(std::vector<Option>& options);

  // Reaches --server, or starts a server for --model.
  StatusOr<Connection> Connect(const LocalServerFactory& start_local_server) const;

  // Reads the files that the TLS flags name.
  StatusOr<ClientOptions> ToClientOptions() const;

  // --wait and --timeout are above 0, and the flags do not contradict each other.
  Status Check() const;

  std::optional<std::string> server;
  std::optional<std::string> model;
  std::optional<std::string> quantize;
  std::optional<int> threads;
  std::optional<int> max_context;
  std::optional<std::string> kv_type;
  std::optional<std::string> device;
  std::string model_name;
  std::optional<double> wait_seconds;
  std::optional<double> timeout_seconds;
  std::optional<int> max_retries;
  std::optional<std::string> api_key;
  bool tls = false;
  std::optional<std::string> tls_ca;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
};

}  // namespace ropewalk::cli
