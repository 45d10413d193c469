#pragma once

#include <span>

#include "runtime/engine/engine.h"
#include "server/cli/setting.h"

namespace ropewalk {

// How a model is run. Each model in a config file may have its own.
std::span<const Setting<EngineOptions>> EngineSettings();

}  // namespace ropewalk
