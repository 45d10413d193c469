#include "server/embedding/embedding_rpc.h"

#include <utility>

#include "ropewalk/v1/embedding.pb.h"
#include "server/embedding/embedding_job.h"
#include "server/rpc/call.h"
#include "server/rpc/stall_watch.h"

namespace ropewalk {
namespace {

using grpc::ByteBuffer;

// Far below the 4 MiB that a client takes by default.
constexpr size_t kMessageBytes = size_t{1} << 20;

StatusOr<std::optional<EncoderOutput>> ReadPooling(v1::Pooling pooling) {
  switch (pooling) {
    case v1::POOLING_UNSPECIFIED:
      return std::nullopt;
    case v1::POOLING_MEAN:
      return EncoderOutput::kMean;
    case v1::POOLING_FIRST:
      return EncoderOutput::kFirst;
    case v1::POOLING_LAST:
      return EncoderOutput::kLast;
    case v1::POOLING_MAX:
      return EncoderOutput::kMax;
    default:
      return InvalidArgument("pooling is {}, which this server does not know",
                             static_cast<int>(pooling));
  }
}

StatusOr<EmbeddingRequest> ParseEmbed(const ByteBuffer& bytes) {
  RW_ASSIGN_OR_RETURN(const auto message, ParseMessage<v1::EmbedRequest>(bytes));
  if (!message.texts().empty() && !message.tokens().empty()) {
    return InvalidArgument("the request has both texts and tokens");
  }
  RW_RETURN_IF_ERROR(CheckEntries("texts", message.texts_size(), kMaxEmbeddingInputs));
  RW_RETURN_IF_ERROR(CheckEntries("tokens", message.tokens_size(), kMaxEmbeddingInputs));
  EmbeddingRequest request{.model = message.model(),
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

StatusOr<EmbeddingRequest> ParseRerank(const ByteBuffer& bytes) {
  RW_ASSIGN_OR_RETURN(const auto message, ParseMessage<v1::RerankRequest>(bytes));
  RW_RETURN_IF_ERROR(CheckEntries("documents", message.documents_size(), kMaxEmbeddingInputs));
  return EmbeddingRequest{.model = message.model(),
                          .inputs = {message.documents().begin(), message.documents().end()},
                          .truncate = message.truncate(),
                          .query = message.query(),
                          .top_n = message.top_n()};
}

template <typename Response>
Response ResponseFor(const EmbeddingResult& result) {
  Response response;
  response.set_prompt_tokens(result.prompt_tokens);
  response.set_fingerprint(result.fingerprint);
  response.set_model(result.model);
  return response;
}

// Only the job's one result, or a write that follows from it, finishes the call.
template <typename Reactor>
class JobReactor : public Reactor {
 public:
  JobReactor(const char* rpc, grpc::CallbackServerContext& context, const ServiceContext& server)
      : call_(rpc, context, server), server_(server) {}

  void Start(const ByteBuffer& bytes, StatusOr<EmbeddingRequest> (*parse)(const ByteBuffer&)) {
    Status status = call_.Admit();
    job_ = std::make_shared<EmbeddingJob>(server_, call_.caller(), bytes.Length(),
                                          [this](StatusOr<EmbeddingResult> result) {
                                            if (!result.ok()) return End(result.status());
                                            result_ = *std::move(result);
                                            OnResult();
                                          });
    if (status.ok()) {
      status = server_.dispatcher.Run(call_.caller(), bytes.Length(), [job = job_, bytes, parse] {
        StatusOr<EmbeddingRequest> request = parse(bytes);
        if (!request.ok()) return job->Cancel(request.status());
        job->Start(*std::move(request));
      });
    }
    if (!status.ok()) job_->Cancel(status);
  }

  void OnCancel() override { job_->Cancel(call_.Abandoned()); }
  void OnDone() override { delete this; }

 protected:
  virtual void OnResult() = 0;
  void End(const Status& status) { this->Finish(call_.End(status, Summarize(result_))); }

  const Call call_;
  EmbeddingResult result_;

 private:
  const ServiceContext server_;
  std::shared_ptr<EmbeddingJob> job_;
};

class EmbedReactor final : public JobReactor<grpc::ServerWriteReactor<ByteBuffer>> {
 public:
  using JobReactor::JobReactor;

  void OnWriteDone(bool ok) override {
    if (!ok) return End(call_.Abandoned());
    OnResult();
  }

 private:
  void OnResult() override {
    auto response = sent_ == 0 ? ResponseFor<v1::EmbedResponse>(result_) : v1::EmbedResponse();
    for (size_t bytes = 0; bytes < kMessageBytes && sent_ < result_.vectors.size(); ++sent_) {
      const std::vector<float> values = std::move(result_.vectors[sent_]);
      response.add_embeddings()->mutable_values()->Add(values.begin(), values.end());
      bytes += values.size() * sizeof(float);
    }
    if (const Status status = SerializeMessage(response, bytes_); !status.ok()) return End(status);
    watch_.AwaitClient();
    if (sent_ < result_.vectors.size()) return StartWrite(&bytes_);
    StartWriteAndFinish(&bytes_, {}, call_.End(OkStatus(), Summarize(result_)));
  }

  StallWatch watch_{call_.context()};
  size_t sent_ = 0;
  ByteBuffer bytes_;
};

class RerankReactor final : public JobReactor<grpc::ServerUnaryReactor> {
 public:
  RerankReactor(grpc::CallbackServerContext& context, const ServiceContext& server,
                ByteBuffer& response)
      : JobReactor("Rerank", context, server), response_(response) {}

 private:
  void OnResult() override {
    auto response = ResponseFor<v1::RerankResponse>(result_);
    for (const auto& [index, score] : result_.ranking) {
      v1::RankedDocument& document = *response.add_results();
      document.set_index(index);
      document.set_score(score);
    }
    End(SerializeMessage(response, response_));
  }

  ByteBuffer& response_;
};

}  // namespace

grpc::ServerWriteReactor<ByteBuffer>* ServeEmbed(const ServiceContext& server,
                                                 grpc::CallbackServerContext& context,
                                                 const ByteBuffer& request) {
  auto* reactor = new EmbedReactor("Embed", context, server);
  reactor->Start(request, ParseEmbed);
  return reactor;
}

grpc::ServerUnaryReactor* ServeRerank(const ServiceContext& server,
                                      grpc::CallbackServerContext& context,
                                      const ByteBuffer& request, ByteBuffer& response) {
  auto* reactor = new RerankReactor(context, server, response);
  reactor->Start(request, ParseRerank);
  return reactor;
}

}  // namespace ropewalk
