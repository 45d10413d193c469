#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/access/gate.h"
#include "server/registry/model_options.h"
#include "server/registry/model_sources.h"
#include "server/tensor/tensor_settings.h"

namespace ropewalk {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int grpc_port = 50051;
  int http_port = 8000;
  std::optional<int> status_port;
  std::chrono::seconds max_connection_age{0};
  GateOptions gate;
  std::vector<std::string> allowed_origins;

  // What the top-level settings say. Other models, listed or loaded by RPC, start from these.
  ModelOptions model;
  std::vector<ModelOptions> models;  // all that are configured; the first is the default
  int64_t memory_budget = 0;
  ModelSources sources;
  TensorSettings tensor;

  std::chrono::seconds shutdown_delay{0};
  std::chrono::seconds drain_timeout{120};
};

}  // namespace ropewalk
