// The CLI's client commands: generate, chat, tokenize, verify and bench.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/command_line.h"
#include "base/status.h"

namespace grpc {
class Channel;
}

namespace ropewalk::cli {

// What `--model MODEL` and its companions ask for. An unset field takes `serve`'s default.
struct LocalServerOptions {
  std::string model;
  std::optional<std::string> quantize;
  std::optional<int> threads;
  std::optional<int> max_context;
  std::optional<std::string> kv_type;
  std::optional<std::string> device;
};

// A server inside this process.
struct LocalServer {
  std::shared_ptr<void> owner;  // the server runs until this is dropped, after the channel
  std::shared_ptr<grpc::Channel> channel;
};

// Returns once the model is loaded. The channel should accept replies of any size. The client
// layer lies below the server's, so main() supplies this.
using LocalServerFactory = std::function<StatusOr<LocalServer>(const LocalServerOptions&)>;

std::vector<Command> ClientCommands(const LocalServerFactory& start_local_server);

}  // namespace ropewalk::cli
