// The settings of `serve`, from its flags, the environment and a config file.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/command_line.h"
#include "base/log.h"
#include "base/status.h"
#include "server/cli/setting.h"
#include "server/registry/model_options.h"
#include "server/server.h"

namespace ropewalk::server::cli {

struct Settings : ServerOptions {
  std::string trace;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  std::vector<std::string> warnings;  // logged once the format is set
};

// What the command line said, by setting name: "model", "grpc-port" and so on.
using Flags = std::map<std::string, std::optional<std::string>>;

// Options that fill `flags`: all of them, or MODEL and those that say how to load and run it.
std::vector<Option> ServeOptions(Flags& flags);
std::vector<Option> LoadOptions(Flags& flags);

// Variables by name.
using Environment = std::map<std::string, std::string>;
Environment ProcessEnvironment();

// A flag wins over the environment, and that over the config file; what an entry of `models` says
// wins over all. A blank or misspelt setting that would leave the server open is an error.
StatusOr<Settings> ResolveSettings(const Flags& flags, const Environment& environment = {});

// Runs `body` with the log set up, and the trace running if one is asked for.
Status WithDiagnostics(const Settings& settings, const std::function<Status()>& body);

}  // namespace ropewalk::server::cli
