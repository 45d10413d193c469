// POST /v1/messages
#pragma once

#include "server/rest/generation_api.h"

namespace ropewalk::server::anthropic {

rest::GenerationCall ParseAnthropicMessage(JsonView body);

}  // namespace ropewalk::server::anthropic
