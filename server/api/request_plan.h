#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "server/api/generation_request.h"
#include "server/registry/served_model.h"

namespace ropewalk {

struct AnswerRules;
namespace grammar {
class CompiledGrammar;
}

struct RequestPlan {
  EngineRequest engine;  // for choice 0
  std::shared_ptr<const AnswerRules> rules;
  std::shared_ptr<const grammar::CompiledGrammar> grammar;  // null if the answer is free
  std::string fingerprint;
  std::vector<std::string> warnings;
  // If an error, the engine's max_tokens is where this server's answer would part from the one that
  // the request's fingerprint stands for.
  Status cutoff;
};

// Checks what the engine does not, renders and tokenizes the prompt, compiles the answer's grammar,
// and draws a seed if there is none.
StatusOr<RequestPlan> PlanRequest(const ServedModel& model, const GenerationRequest& request);

}  // namespace ropewalk
