// Embeddings and reranking, with a Client's key and its rules for trying again.
//
//   v1::EmbedRequest request;
//   request.add_texts("A long, low building");
//   RW_ASSIGN_OR_RETURN(v1::EmbedResponse answer, Embed(client, request));
#pragma once

#include "client/cpp/client.h"
#include "ropewalk/v1/embedding.pb.h"

namespace ropewalk {

// Returns the streamed messages as one.
StatusOr<v1::EmbedResponse> Embed(const Client& client, const v1::EmbedRequest& request,
                                  const CallOptions& options = {});

StatusOr<v1::RerankResponse> Rerank(const Client& client, const v1::RerankRequest& request,
                                    const CallOptions& options = {});

}  // namespace ropewalk
