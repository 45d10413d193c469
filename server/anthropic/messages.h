// POST /v1/messages
#pragma once

#include "server/rest/generation_api.h"

namespace ropewalk::http {

GenerationCall ParseAnthropicMessage(JsonView body);

}  // namespace ropewalk::http
