#pragma once

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace ropewalk {

Status ValidateOptions(const EngineOptions& options);
Status ValidateRequest(const EngineRequest& request, const EngineInfo& engine);

}  // namespace ropewalk
