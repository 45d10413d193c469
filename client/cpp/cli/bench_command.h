#pragma once

#include "client/cpp/cli/commands.h"

namespace ropewalk::cli {

// Drives Ropewalk or an OpenAI-compatible server with the same load.
Command BenchCommand(const LocalServerFactory& start_local_server);

}  // namespace ropewalk::cli
