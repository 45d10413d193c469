#pragma once

#include <string>

#include "server/cli/config_file.h"
#include "server/cli/settings.h"

namespace ropewalk {

// Looks at what was given but set nothing: blank values, and ROPEWALK_ variables of no setting. One
// that was meant to protect the server is an error, unless another setting does so. Other unknown
// variables add a warning. No message has a value.
Status CheckUnusedSettings(const std::string& config_path, const ConfigEntries& config,
                           const Environment& environment, Settings& settings);

}  // namespace ropewalk
