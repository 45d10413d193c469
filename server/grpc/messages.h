// Between the API's messages and the plain types of server/registry.
#pragma once

#include "base/status.h"
#include "ropewalk/v1/generation.pb.h"
#include "server/api/embedding_request.h"
#include "server/api/generation_request.h"
#include "server/api/verification.h"
#include "server/grpc/call.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::rpc {

StatusOr<api::GenerationRequest> FromProto(const v1::GenerateRequest& message);

v1::GenerateStreamResponse ToProto(const api::GenerationEvent& event);

StatusOr<v1::TokenizeResponse> Answer(const registry::ServedModel& model,
                                      const v1::TokenizeRequest& request);
StatusOr<v1::DetokenizeResponse> Answer(const registry::ServedModel& model,
                                        const v1::DetokenizeRequest& request);

// GenerationService's Embed and Rerank.
StatusOr<api::EmbeddingRequest> ParseEmbed(const Payload& payload);
StatusOr<api::EmbeddingRequest> ParseRerank(const Payload& payload);

void ServeEmbed(const Call& call, const Payload& request);
void ServeRerank(const Call& call, const Payload& request);

struct Verification {
  api::Claim claim;
  std::vector<api::GenerationRequest> requests;  // that replay it, one for each prompt
};

StatusOr<Verification> ParseVerify(const Payload& payload);
void ServeVerify(const Call& call, const Payload& request);

}  // namespace ropewalk::server::rpc
