#pragma once

#include "base/status.h"
#include "server/generation/chat_prompt.h"
#include "server/generation/request_plan.h"

namespace ropewalk {

// Sets the plan's rules and, if anything limits the answer, its constraint. Its stop tokens must be
// set. For a prompt that is not a chat, `chat` is empty.
Status PlanAnswer(const ServedModel& model, const GenerationRequest& request, EncodedChat chat,
                  RequestPlan& plan);

}  // namespace ropewalk
