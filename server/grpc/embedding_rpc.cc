#include "server/grpc/messages.h"

#include <utility>

#include "ropewalk/v1/embedding.pb.h"
#include "server/api/embedding_job.h"

namespace ropewalk::server::rpc {
namespace {

// Far below the 4 MiB that a client takes by default.
constexpr size_t kMessageBytes = size_t{1} << 20;

StatusOr<std::optional<models::Pooling>> ReadPooling(v1::Pooling pooling) {
  switch (pooling) {
    case v1::POOLING_UNSPECIFIED:
      return std::nullopt;
    case v1::POOLING_MEAN:
      return models::Pooling::kMean;
    case v1::POOLING_FIRST:
      return models::Pooling::kFirst;
    case v1::POOLING_LAST:
      return models::Pooling::kLast;
    case v1::POOLING_MAX:
      return models::Pooling::kMax;
    default:
      return InvalidArgument("pooling is {}, which this server does not know",
                             static_cast<int>(pooling));
  }
}

template <typename Response>
Response ResponseFor(const api::EmbeddingResult& result) {
  Response response;
  response.set_prompt_tokens(result.prompt_tokens);
  response.set_fingerprint(result.fingerprint);
  response.set_model(result.model);
  return response;
}

void SendVectors(const Call& call, const std::shared_ptr<api::EmbeddingResult>& result,
                 size_t sent) {
  if (const Status gone = call.abandoned(); !gone.ok())
    return call.Finish(gone, api::Summarize(*result));
  auto response = sent == 0 ? ResponseFor<v1::EmbedResponse>(*result) : v1::EmbedResponse();
  for (size_t bytes = 0; bytes < kMessageBytes && sent < result->vectors.size(); ++sent) {
    const std::vector<float> values = std::move(result->vectors[sent]);
    response.add_embeddings()->mutable_values()->Add(values.begin(), values.end());
    bytes += values.size() * sizeof(float);
  }
  if (sent == result->vectors.size()) return call.Reply(response, api::Summarize(*result));
  call.Write(response, [=] { SendVectors(call, result, sent); });
}

void SendRanking(const Call& call, const api::EmbeddingResult& result) {
  auto response = ResponseFor<v1::RerankResponse>(result);
  for (const auto& [index, score] : result.ranking) {
    v1::RankedDocument& document = *response.add_results();
    document.set_index(index);
    document.set_score(score);
  }
  call.Reply(response, api::Summarize(result));
}

template <typename Send>
void RunJob(const Call& call, const Payload& payload,
            StatusOr<api::EmbeddingRequest> (*parse)(const Payload&), const Send& send) {
  const auto job = std::make_shared<api::EmbeddingJob>(
      call.server(), call.caller(), payload.size(),
      [call, send](StatusOr<api::EmbeddingResult> result) {
        result.ok() ? send(*std::move(result)) : call.Finish(result.status());
      });
  call.OnAbandoned([job](const Status& why) { job->Cancel(why); });
  call.server().dispatcher.Run(call.caller(), payload.size(), [job, payload, parse] {
    StatusOr<api::EmbeddingRequest> request = parse(payload);
    request.ok() ? job->Start(*std::move(request)) : job->Cancel(request.status());
  });
}

}  // namespace

StatusOr<api::EmbeddingRequest> ParseEmbed(const Payload& payload) {
  RW_ASSIGN_OR_RETURN(const auto message, payload.Parse<v1::EmbedRequest>());
  if (!message.texts().empty() && !message.tokens().empty()) {
    return InvalidArgument("the request has both texts and tokens");
  }
  RW_RETURN_IF_ERROR(access::CheckEntries("texts", message.texts_size(), api::kMaxEmbeddingInputs));
  RW_RETURN_IF_ERROR(
      access::CheckEntries("tokens", message.tokens_size(), api::kMaxEmbeddingInputs));
  api::EmbeddingRequest request{.model = message.model(),
                                .inputs = {message.texts().begin(), message.texts().end()},
                                .truncate = message.truncate(),
                                .dimensions = message.dimensions()};
  for (const v1::EmbedTokens& tokens : message.tokens()) {
    request.inputs.emplace_back(std::vector<TokenId>(tokens.ids().begin(), tokens.ids().end()));
  }
  RW_ASSIGN_OR_RETURN(request.pooling, ReadPooling(message.pooling()));
  if (message.has_normalize()) request.normalize = message.normalize();
  return request;
}

StatusOr<api::EmbeddingRequest> ParseRerank(const Payload& payload) {
  RW_ASSIGN_OR_RETURN(const auto message, payload.Parse<v1::RerankRequest>());
  RW_RETURN_IF_ERROR(
      access::CheckEntries("documents", message.documents_size(), api::kMaxEmbeddingInputs));
  return api::EmbeddingRequest{.model = message.model(),
                               .inputs = {message.documents().begin(), message.documents().end()},
                               .truncate = message.truncate(),
                               .query = message.query(),
                               .top_n = message.top_n()};
}

void ServeEmbed(const Call& call, const Payload& request) {
  RunJob(call, request, ParseEmbed, [call](api::EmbeddingResult result) {
    SendVectors(call, std::make_shared<api::EmbeddingResult>(std::move(result)), 0);
  });
}

void ServeRerank(const Call& call, const Payload& request) {
  RunJob(call, request, ParseRerank,
         [call](const api::EmbeddingResult& result) { SendRanking(call, result); });
}

}  // namespace ropewalk::server::rpc
