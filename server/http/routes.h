// The handlers of the routes under /v1. Each is called on the server's thread, with a call that has
// been admitted and has its body.
#pragma once

#include <functional>

#include "server/embedding/embedding_request.h"
#include "server/http/api_call.h"
#include "server/http/generation_api.h"

namespace ropewalk::http {

void Generate(const ApiCallPtr& call, GenerationParser parse);
// Answers with the length of the prompt that Generate would make.
void CountTokens(const ApiCallPtr& call, GenerationParser parse);

// These two leave their errors in the body's document.
using ResultWriter = std::function<JsonText(const EmbeddingResult&)>;
ResultWriter ParseEmbeddings(Json body, EmbeddingRequest& request);
ResultWriter ParseRerank(Json body, EmbeddingRequest& request);
void Embed(const ApiCallPtr& call);
void Rerank(const ApiCallPtr& call);

inline constexpr std::string_view kModelPathPrefix = "/v1/models/";
void ListModels(const ApiCallPtr& call);
void GetModel(const ApiCallPtr& call);

}  // namespace ropewalk::http
