// The commands that work on model files and need no server.
#pragma once

#include "base/command_line.h"

namespace ropewalk {

Command InspectCommand();
Command QuantizeCommand();

}  // namespace ropewalk
