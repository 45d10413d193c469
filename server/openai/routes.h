// OpenAI's routes. The parsers leave their errors in the body's document.
#pragma once

#include <functional>

#include "server/api/embedding_request.h"
#include "server/rest/generation_api.h"

namespace ropewalk::server::openai {

using rest::Array, rest::ArrayOf, rest::If, rest::JsonText, rest::Merged, rest::NullUnless,
    rest::Object;

rest::GenerationCall ParseChatCompletion(JsonView body);
rest::GenerationCall ParseCompletion(JsonView body);
rest::GenerationCall ParseResponse(JsonView body);

using ResultWriter = std::function<JsonText(const api::EmbeddingResult&)>;
ResultWriter ParseEmbeddings(JsonView body, api::EmbeddingRequest& request);
ResultWriter ParseRerank(JsonView body, api::EmbeddingRequest& request);
void Embed(const rest::ApiCallPtr& call);
void Rerank(const rest::ApiCallPtr& call);

}  // namespace ropewalk::server::openai
