#pragma once

#include "base/command_line.h"
#include "client/cpp/commands.h"

namespace ropewalk {

Command ServeCommand();

// For a client command's `--model`: a server in this process, with no ports.
StatusOr<LocalServer> StartLocalServer(const LocalServerOptions& options);

}  // namespace ropewalk
