// POST /v1/embeddings, as OpenAI has it, and /v1/rerank, as Cohere, Jina and vLLM do.
#include <absl/strings/escaping.h>

#include <bit>
#include <utility>

#include "server/api/embedding_job.h"
#include "server/openai/input.h"
#include "server/openai/routes.h"
#include "server/rest/request_fields.h"

namespace ropewalk::server::openai {
namespace {

JsonText Base64(const std::vector<float>& values) {
  static_assert(std::endian::native == std::endian::little);
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

JsonText Envelope(const api::EmbeddingResult& result, std::string_view key, const JsonText& items) {
  return Object({{"object", "list"},
                 {"model", result.model},
                 {"system_fingerprint", result.fingerprint},
                 {"usage", Object({{"prompt_tokens", result.prompt_tokens},
                                   {"total_tokens", result.prompt_tokens}})},
                 {key, items}});
}

// vLLM's -1 asks for as many tokens as the model takes.
bool ReadTruncate(JsonView body, bool fallback) {
  rest::RefuseField(body["truncate_prompt_tokens"], "-1");
  return body["truncate"].Bool().value_or(fallback || body["truncate_prompt_tokens"].given());
}

void Serve(const rest::ApiCallPtr& call, ResultWriter (*parse)(JsonView, api::EmbeddingRequest&)) {
  const auto request = std::make_shared<api::EmbeddingRequest>();
  const auto write = std::make_shared<ResultWriter>();
  const auto answer = [call, write](const StatusOr<api::EmbeddingResult>& result) {
    if (!result.ok()) return call->Fail(result.status());
    call->Answer((*write)(*result), api::Summarize(*result));
  };
  call->ReadBody(
      [=](JsonView body) {
        request->model = body["model"].String();
        *write = parse(body, *request);
      },
      [=] {
        const auto job = std::make_shared<api::EmbeddingJob>(
            call->server(), call->record().caller(), call->body_bytes(), answer);
        call->responder().OnClose([job] { job->Cancel(rest::ClientLeft()); });
        job->Start(std::move(*request));
      });
}

}  // namespace

ResultWriter ParseEmbeddings(JsonView body, api::EmbeddingRequest& request) {
  request.inputs = ReadInputs(body["input"], api::kMaxEmbeddingInputs);
  request.truncate = ReadTruncate(body, false);
  request.normalize = body["normalize"].Bool();
  request.dimensions = body["dimensions"].Int().value_or(0);
  const std::string pooling = body["pooling"].OneOf({"mean", "first", "last", "max"});
  if (pooling == "mean") request.pooling = models::Pooling::kMean;
  if (pooling == "first") request.pooling = models::Pooling::kFirst;
  if (pooling == "last") request.pooling = models::Pooling::kLast;
  if (pooling == "max") request.pooling = models::Pooling::kMax;
  rest::RefuseField(body["add_special_tokens"], "true");

  const bool base64 = body["encoding_format"].OneOf({"float", "base64"}) == "base64";
  return [base64](const api::EmbeddingResult& result) {
    int index = 0;
    return Envelope(result, "data", ArrayOf(result.vectors, [&](const std::vector<float>& values) {
                      return Object({{"object", "embedding"},
                                     {"index", index++},
                                     {"embedding", base64 ? Base64(values) : ArrayOf(values)}});
                    }));
  };
}

ResultWriter ParseRerank(JsonView body, api::EmbeddingRequest& request) {
  request.query = body["query"].Required().String();
  request.top_n = body["top_n"].Int().value_or(0);
  request.truncate = ReadTruncate(body, true);  // as those services do
  std::vector<std::string> documents;
  for (const JsonView document : body["documents"].Required().Items(api::kMaxEmbeddingInputs)) {
    if (document.is_object()) rest::RefuseField(document["image"]);
    documents.push_back((document.is_object() ? document["text"] : document).Required().String());
  }
  request.inputs.assign(documents.begin(), documents.end());
  if (!body["return_documents"].Bool().value_or(true)) documents.clear();

  return [documents = std::move(documents)](const api::EmbeddingResult& result) {
    const JsonText results = ArrayOf(result.ranking, [&](const api::RankedInput& ranked) {
      return Object(
          {{"index", ranked.index},
           {"relevance_score", ranked.score},
           {"document",
            documents.empty() ? JsonText() : Object({{"text", documents[ranked.index]}})}});
    });
    return Merged(Object({{"id", rest::NewId("rerank-")}}), Envelope(result, "results", results));
  };
}

void Embed(const rest::ApiCallPtr& call) { Serve(call, ParseEmbeddings); }
void Rerank(const rest::ApiCallPtr& call) { Serve(call, ParseRerank); }

}  // namespace ropewalk::server::openai
