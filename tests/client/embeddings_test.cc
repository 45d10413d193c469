#include "client/cpp/embeddings.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <atomic>

#include "ropewalk/v1/generation.grpc.pb.h"

namespace ropewalk {
namespace {

// Its vector for a text is the text's length. Its first stream breaks off after one message.
class LengthService : public v1::GenerationService::Service {
  grpc::Status Embed(grpc::ServerContext* /*context*/, const v1::EmbedRequest* request,
                     grpc::ServerWriter<v1::EmbedResponse>* writer) override {
    if (request->texts().empty()) return {grpc::StatusCode::INVALID_ARGUMENT, "no input"};
    for (const std::string& text : request->texts()) {
      v1::EmbedResponse piece;
      if (&text == &request->texts(0)) piece.set_model("lengths");
      piece.add_embeddings()->add_values(static_cast<float>(text.size()));
      writer->Write(piece);
      if (!broke_.exchange(true)) return {grpc::StatusCode::UNAVAILABLE, "going away"};
    }
    return grpc::Status::OK;
  }

  grpc::Status Rerank(grpc::ServerContext* /*context*/, const v1::RerankRequest* request,
                      v1::RerankResponse* response) override {
    response->add_results()->set_index(request->documents_size() - 1);
    return grpc::Status::OK;
  }

  std::atomic<bool> broke_ = false;
};

TEST(ClientEmbeddings, JoinsTheStreamAndStartsAfreshIfItBreaks) {
  LengthService service;
  const auto server = grpc::ServerBuilder().RegisterService(&service).BuildAndStart();
  const Client client(server->InProcessChannel({}), "scripted");

  v1::EmbedRequest request;
  EXPECT_TRUE(absl::IsInvalidArgument(Embed(client, request).status()));
  for (const char* text : {"a", "bb", "ccc"}) request.add_texts(text);
  const StatusOr<v1::EmbedResponse> answer = Embed(client, request);
  ASSERT_TRUE(answer.ok()) << answer.status();
  EXPECT_EQ(answer->model(), "lengths");
  ASSERT_EQ(answer->embeddings_size(), 3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(answer->embeddings(i).values(0), i + 1);

  v1::RerankRequest pairs;
  *pairs.mutable_documents() = request.texts();
  EXPECT_EQ(Rerank(client, pairs).value().results(0).index(), 2);
}

}  // namespace
}  // namespace ropewalk
