#pragma once

#include "base/command_line.h"

namespace ropewalk {

Command DoctorCommand();

}  // namespace ropewalk
