#pragma once

#include "client/cpp/cli/commands.h"

namespace ropewalk::cli {

Command VerifyCommand(const LocalServerFactory& start_local_server);

}  // namespace ropewalk::cli
