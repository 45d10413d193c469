// The settings of `serve`. One table gives each its flag, environment variable and config key.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/command_line.h"
#include "base/log.h"
#include "base/status.h"
#include "server/core/model_loader.h"

namespace ropewalk {

struct Settings {
  ModelOptions model{.source = "HuggingFaceTB/SmolLM2-135M-Instruct"};
  std::string host = "127.0.0.1";
  int grpc_port = 50051;
  int http_port = 8000;
  std::chrono::seconds drain_timeout{5};
  std::string trace;
  LogLevel log_level = LogLevel::kInfo;
};

// What the command line said, by setting name: "model", "grpc-port" and so on.
using Flags = std::map<std::string, std::optional<std::string>>;

// Options that fill `flags`: all of them, or MODEL and those that say how to load and run it.
std::vector<Option> ServeOptions(Flags& flags);
std::vector<Option> LoadOptions(Flags& flags);

// Like std::getenv.
using Environment = std::function<const char*(const char* name)>;

// A flag wins over the environment, and that over the config file. With no environment, only the
// flags count.
StatusOr<Settings> ResolveSettings(const Flags& flags, const Environment& environment = nullptr);

// "1048576", "512MiB", "1.5 GB" or "4g". KB, MB, GB and TB are powers of 1000; the rest, of 1024.
StatusOr<int64_t> ParseByteSize(std::string_view text);

// Runs `body` with the log level set, and the trace running if one is asked for.
Status WithDiagnostics(const Settings& settings, const std::function<Status()>& body);

}  // namespace ropewalk
