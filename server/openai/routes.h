// OpenAI's routes. The parsers leave their errors in the body's document.
#pragma once

#include <functional>

#include "server/api/embedding_request.h"
#include "server/rest/generation_api.h"

namespace ropewalk::http {

GenerationCall ParseChatCompletion(JsonView body);
GenerationCall ParseCompletion(JsonView body);
GenerationCall ParseResponse(JsonView body);

using ResultWriter = std::function<JsonText(const EmbeddingResult&)>;
ResultWriter ParseEmbeddings(JsonView body, EmbeddingRequest& request);
ResultWriter ParseRerank(JsonView body, EmbeddingRequest& request);
void Embed(const ApiCallPtr& call);
void Rerank(const ApiCallPtr& call);

}  // namespace ropewalk::http
