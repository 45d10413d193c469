// GenerationService's Embed and Rerank.
#pragma once

#include "server/api/embedding_request.h"
#include "server/grpc/call.h"

namespace ropewalk {

StatusOr<EmbeddingRequest> ParseEmbed(const Payload& payload);
StatusOr<EmbeddingRequest> ParseRerank(const Payload& payload);

void ServeEmbed(const Call& call, const Payload& request);
void ServeRerank(const Call& call, const Payload& request);

}  // namespace ropewalk
