// The program's commands, apart from the client's.
#pragma once

#include "base/command_line.h"
#include "client/cpp/cli/commands.h"

namespace ropewalk::server::cli {

Command ServeCommand();
Command QuantizeCommand();
Command InspectCommand();
Command PerplexityCommand();
Command DoctorCommand();

// For a client command's `--model`: a server in this process, with no ports.
StatusOr<ropewalk::cli::LocalServer> StartLocalServer(
    const ropewalk::cli::LocalServerOptions& options);

}  // namespace ropewalk::server::cli
