// An input is a protocol's name, a request to embed or to rank, and the words of a WordPiece
// vocabulary as GGUF spells them. It goes as far as the answer's text, with made-up vectors.
#include <nlohmann/json.hpp>

#include "ropewalk/v1/embedding.pb.h"
#include "runtime/text/tokenizer/gguf_conventions.h"
#include "server/api/embedding_request.h"
#include "server/grpc/messages.h"
#include "server/openai/routes.h"
#include "tests/fuzz/message_text.h"
#include "tests/fuzz/model_checks.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

constexpr int kEncoderContext = 12;
constexpr int kEncoderWidth = 4;

class IdleEncoder final : public engine::Engine {
 public:
  explicit IdleEncoder(models::Pooling output)
      : info_{.max_context = kEncoderContext,
              .embedding = std::make_shared<models::EmbeddingUsage>(
                  models::EmbeddingUsage{.output = output, .size = kEncoderWidth}),
              .encoder = true} {}

  StatusOr<std::shared_ptr<engine::RequestHandle>> Submit(
      engine::EngineRequest /*request*/, std::function<void()> /*on_output*/) override {
    return Unavailable("it runs nothing");
  }
  Status Pool(engine::PoolingRequest /*request*/, engine::OnPooled /*done*/) override {
    return Unavailable("it runs nothing");
  }
  const engine::EngineInfo& info() const override { return info_; }
  engine::EngineStats stats() const override { return {}; }

 private:
  const engine::EngineInfo info_;
};

StatusOr<std::unique_ptr<text::Tokenizer>> WordPieceOf(std::string_view words) {
  const std::vector<std::string> tokens = SplitWords("[UNK] [CLS] [SEP] " + std::string(words));
  std::vector<int32_t> types(3, text::kGgufControl);
  types.resize(tokens.size(), text::kGgufNormal);
  formats::Metadata metadata;
  metadata.Set("tokenizer.ggml.model", std::string("bert"));
  metadata.Set("tokenizer.ggml.tokens", tokens);
  metadata.Set("tokenizer.ggml.token_type", types);
  metadata.Set("tokenizer.ggml.normalizer.lowercase", words.size() % 2 == 0);
  return text::Tokenizer::FromMetadata(metadata);
}

StatusOr<server::api::EmbeddingRequest> ReadRequest(std::string_view protocol,
                                                    std::string_view body,
                                                    server::openai::ResultWriter& write) {
  if (protocol == "Embed") {
    RW_ASSIGN_OR_RETURN(const server::rpc::Payload payload, AsSent<v1::EmbedRequest>(body));
    return server::rpc::ParseEmbed(payload);
  }
  if (protocol == "Rerank") {
    RW_ASSIGN_OR_RETURN(const server::rpc::Payload payload, AsSent<v1::RerankRequest>(body));
    return server::rpc::ParseRerank(payload);
  }
  JsonDocument document(body);
  server::api::EmbeddingRequest request;
  write = (protocol == "rerank" ? server::openai::ParseRerank : server::openai::ParseEmbeddings)(
      document.root(), request);
  RW_RETURN_IF_ERROR(document.status());
  return request;
}

Status Embed(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 3);
  RW_ASSIGN_OR_RETURN(std::unique_ptr<text::Tokenizer> tokenizer, WordPieceOf(parts[2]));
  CheckTokenizer(*tokenizer, parts[1]);
  server::openai::ResultWriter write;
  RW_ASSIGN_OR_RETURN(const server::api::EmbeddingRequest request,
                      ReadRequest(parts[0], parts[1], write));
  const server::registry::ModelHandle model = server::registry::AssembleEncoder(
      "m", std::move(tokenizer),
      std::make_unique<IdleEncoder>(request.query ? models::Pooling::kScore
                                                  : models::Pooling::kMean));
  RW_ASSIGN_OR_RETURN(const server::api::EmbeddingPlan plan,
                      server::api::PlanEmbedding(*model, request));

  Require(plan.work.inputs.size() == request.inputs.size(), "each input is run");
  for (const engine::PoolingInput& one : plan.work.inputs) {
    Require(!one.tokens.empty() && std::ssize(one.tokens) <= kEncoderContext,
            "an input fits the context");
    Require(!request.query || one.second_text < std::ssize(one.tokens), "a pair has a second text");
  }
  const server::api::EmbeddingResult result = plan.Finish(
      engine::Vectors(request.inputs.size(), std::vector(request.query ? 1 : kEncoderWidth, 0.5F)));
  if (write)
    Require(nlohmann::json::accept(server::rest::JsonResponse(write(result)).body),
            "the answer is JSON");
  return OkStatus();
}

}  // namespace

Target EmbeddingTarget() {
  const std::string words = "▁a ▁the ▁un able s ▁é ▁中 ▁, [unused0] ▁b";
  return {
      .run = [](std::string_view input) { return Accepted(Embed(input)); },
      .seeds = {JoinParts({"embeddings", R"({"input":["The unables, É中",""],"dimensions":2,
                  "encoding_format":"base64","pooling":"max","normalize":false})",
                           words}),
                JoinParts({"embeddings", R"({"input":[[1,3,2],[4]],"truncate_prompt_tokens":-1})",
                           words}),
                JoinParts({"rerank", R"({"query":"a a a a a a","top_n":1,"return_documents":true,
                  "documents":["b b b b b b b b",{"text":"\u0301[SEP]\""}]})",
                           words}),
                JoinParts({"Embed", R"(texts: ["a", "b a b a b a b a b a b"] truncate: true
                  pooling: POOLING_FIRST dimensions: 3)",
                           words}),
                JoinParts({"Embed", "tokens { ids: [1, 2] } normalize: true", words}),
                JoinParts({"Rerank", R"(query: "a" documents: ["", "the"] top_n: 5)", words})},
      .words = SplitWords(
          R"(-1 0 2147483647 1e99 null true [] {} "" \ud800 \u0000 \u00ad ## ▁ [CLS] İ ǅ ﬁ
          "truncate":false, "image":)"),
  };
}

}  // namespace ropewalk::fuzz
