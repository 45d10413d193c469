#pragma once

#include <memory>

#include "base/status.h"
#include "server/core/served_model.h"
#include "server/generation/generation_request.h"

namespace ropewalk {

struct AnswerRules;

struct RequestPlan {
  EngineRequest engine;  // for choice 0
  std::shared_ptr<const AnswerRules> rules;
};

// Checks what the engine does not, renders and tokenizes the prompt, compiles the answer's grammar,
// and draws a seed if there is none.
StatusOr<RequestPlan> PlanRequest(const ServedModel& model, const GenerationRequest& request);

}  // namespace ropewalk
