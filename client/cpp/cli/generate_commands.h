// The commands that send the user's text to a model.
#pragma once

#include "client/cpp/cli/commands.h"

namespace ropewalk::cli {

Command GenerateCommand(const LocalServerFactory& start_local_server);
Command ChatCommand(const LocalServerFactory& start_local_server);
Command TokenizeCommand(const LocalServerFactory& start_local_server);

}  // namespace ropewalk::cli
