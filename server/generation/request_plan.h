#pragma once

#include "base/status.h"
#include "server/core/served_model.h"
#include "server/generation/generation_request.h"

namespace ropewalk {

// Checks what the engine does not, renders and tokenizes the prompt, and draws a seed if there is
// none. The result is the request of choice 0.
StatusOr<EngineRequest> PlanRequest(const ServedModel& model, const GenerationRequest& request);

}  // namespace ropewalk
