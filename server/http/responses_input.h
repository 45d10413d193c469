#pragma once

#include "server/generation/generation_request.h"
#include "server/http/json.h"
#include "server/http/tool_set.h"

namespace ropewalk::http {

// Gives the request the chat and the tools of a body for /v1/responses.
ToolOrigins ReadResponsesInput(Json body, GenerationRequest& request);

}  // namespace ropewalk::http
