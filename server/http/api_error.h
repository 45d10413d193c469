// A status, as OpenAI's or Anthropic's clients expect to be told of it.
#pragma once

#include "base/status.h"
#include "server/http/http_server.h"
#include "server/http/json_text.h"

namespace ropewalk::http {

enum class Dialect { kOpenAi, kAnthropic };

Dialect DialectOf(const HttpHead& head);

int HttpStatus(const Status& error);
JsonText ErrorBody(Dialect dialect, const Status& error);
// With Retry-After if trying again may help.
HttpResponse ErrorResponse(Dialect dialect, const Status& error);

HttpResponse JsonResponse(JsonText body);

}  // namespace ropewalk::http
