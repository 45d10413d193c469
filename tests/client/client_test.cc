// The client and the CLI against a scripted server, which shows what they send and can misbehave.
#include "client/cpp/client.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include "client/cpp/cli/commands.h"
#include "client/cpp/cli/output.h"
#include "ropewalk/v1/generation.grpc.pb.h"
#include "ropewalk/v1/model.grpc.pb.h"

namespace ropewalk {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr size_t kLargeReplyBytes = 5'000'000;

v1::GenerateStreamResponse Piece(int index, const std::string& text, int32_t token,
                                 v1::FinishReason reason = v1::FINISH_REASON_UNSPECIFIED) {
  v1::GenerateStreamResponse piece;
  v1::Choice& choice = *piece.add_choices();
  choice.set_index(index);
  choice.set_text(text);
  choice.add_token_ids(token);
  choice.set_finish_reason(reason);
  return piece;
}

class ScriptedGeneration : public v1::GenerationService::Service {
 public:
  grpc::Status Generate(grpc::ServerContext* context, const v1::GenerateRequest*,
                        v1::GenerateResponse* response) override {
    response->add_choices()->mutable_text()->assign(kLargeReplyBytes, 'x');
    return End(*context);
  }

  grpc::Status GenerateStream(grpc::ServerContext* context, const v1::GenerateRequest* request,
                              grpc::ServerWriter<v1::GenerateStreamResponse>* writer) override {
    last_request = *request;
    for (const v1::GenerateStreamResponse& piece : pieces) writer->Write(piece);
    return End(*context);
  }

  grpc::Status Tokenize(grpc::ServerContext*, const v1::TokenizeRequest* request,
                        v1::TokenizeResponse* response) override {
    for (const char c : request->text()) response->add_token_ids(c);
    return status;
  }

  grpc::Status Detokenize(grpc::ServerContext*, const v1::DetokenizeRequest* request,
                          v1::DetokenizeResponse* response) override {
    response->mutable_text()->assign(request->token_ids().begin(), request->token_ids().end());
    return status;
  }

  std::vector<v1::GenerateStreamResponse> pieces;
  grpc::Status status;
  bool hang = false;  // until the call is cancelled
  v1::GenerateRequest last_request;
  std::binary_semaphore hanging{0};
  std::binary_semaphore cancelled{0};

 private:
  grpc::Status End(const grpc::ServerContext& context) {
    if (!hang) return status;
    hanging.release();
    while (!context.IsCancelled()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    cancelled.release();
    return {grpc::StatusCode::DEADLINE_EXCEEDED, "gone"};
  }
};

class ScriptedModels : public v1::ModelService::Service {
 public:
  grpc::Status GetServerInfo(grpc::ServerContext*, const v1::GetServerInfoRequest*,
                             v1::GetServerInfoResponse* response) override {
    response->set_ready(--polls_until_ready < 0);
    return grpc::Status::OK;
  }

  grpc::Status ListModels(grpc::ServerContext*, const v1::ListModelsRequest*,
                          v1::ListModelsResponse* response) override {
    response->add_models()->set_name("scripted");
    return grpc::Status::OK;
  }

  std::atomic<int> polls_until_ready = 0;
};

class ClientTest : public ::testing::Test {
 protected:
  ClientTest() {
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    server_ = builder.RegisterService(&generation_).RegisterService(&models_).BuildAndStart();
    address_ = fmt::format("127.0.0.1:{}", port);
  }
  ~ClientTest() override { server_->Shutdown(std::chrono::system_clock::now()); }

  Client client() const { return Client(address_); }
  bool ServerSawCancel() { return generation_.cancelled.try_acquire_for(std::chrono::minutes(1)); }

  struct Outcome {
    int code;
    std::string out, err;
  };

  Outcome RunCli(std::vector<const char*> args) {
    args.insert(args.begin(), "ropewalk");
    const auto start = [this](const cli::LocalServerOptions& options) {
      local_options_ = options;
      return cli::LocalServer{nullptr, server_->InProcessChannel({})};
    };
    ::testing::internal::CaptureStdout();
    ::testing::internal::CaptureStderr();
    const int code = RunCommandLine(cli::ClientCommands(start), args.size(), args.data());
    return {code, ::testing::internal::GetCapturedStdout(),
            ::testing::internal::GetCapturedStderr()};
  }

  ScriptedGeneration generation_;
  ScriptedModels models_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  cli::LocalServerOptions local_options_;
  v1::GenerateRequest request_;
};

TEST_F(ClientTest, CallsTheSmallRpcs) {
  EXPECT_THAT(client().Tokenize("hi").value(), ElementsAre('h', 'i'));
  EXPECT_EQ(client().Detokenize(std::vector<int32_t>{'o', 'k'}).value(), "ok");
  EXPECT_EQ(client().ListModels().value().at(0).name(), "scripted");
}

TEST_F(ClientTest, TakesRepliesAboveGrpcsDefaultLimit) {
  EXPECT_EQ(client().Generate(request_).value().choices(0).text().size(), kLargeReplyBytes);
}

TEST_F(ClientTest, KeepsTheServersCodeAndMessage) {
  generation_.status = {grpc::StatusCode::NOT_FOUND, "no model named x"};
  EXPECT_EQ(client().Generate(request_).status(), NotFound("no model named x"));
}

TEST_F(ClientTest, AddsUpInterleavedChoicesInIndexOrder) {
  generation_.pieces = {Piece(1, "b", 2), Piece(0, "a", 1),
                        Piece(1, "d", 4, v1::FINISH_REASON_LENGTH),
                        Piece(0, "c", 3, v1::FINISH_REASON_STOP)};
  generation_.pieces.front().set_seed(7);
  generation_.pieces.back().mutable_usage()->set_completion_tokens(4);

  const v1::GenerateResponse answer = client().Stream(request_).Finish().value();

  ASSERT_THAT(answer.choices(), SizeIs(2));
  EXPECT_EQ(answer.choices(0).text(), "ac");
  EXPECT_EQ(answer.choices(0).finish_reason(), v1::FINISH_REASON_STOP);
  EXPECT_THAT(answer.choices(1).token_ids(), ElementsAre(2, 4));
  EXPECT_EQ(answer.seed(), 7);
  EXPECT_EQ(answer.usage().completion_tokens(), 4);
}

TEST_F(ClientTest, ACutStreamKeepsWhatItReceived) {
  generation_.pieces = {Piece(0, "a", 1)};
  generation_.status = {grpc::StatusCode::UNAVAILABLE, "shutting down"};
  GenerationStream stream = client().Stream(request_);
  EXPECT_EQ(stream.Finish().status().code(), StatusCode::kUnavailable);
  EXPECT_THAT(stream.received().choices(0).token_ids(), ElementsAre(1));
  EXPECT_EQ(stream.Next(), nullptr);
}

TEST_F(ClientTest, DroppingAStreamCancelsIt) {
  generation_.pieces = {Piece(0, "a", 1), Piece(0, "b", 2)};
  generation_.hang = true;
  const Client kept = client();
  EXPECT_NE(kept.Stream(request_).Next(), nullptr);
  EXPECT_TRUE(ServerSawCancel());
}

TEST_F(ClientTest, AnotherThreadCancelsAStream) {
  generation_.hang = true;
  GenerationStream stream = client().Stream(request_);
  const std::jthread other([&] {
    generation_.hanging.acquire();
    stream.Cancel();
  });
  EXPECT_EQ(stream.Finish().status().code(), StatusCode::kCancelled);
}

TEST_F(ClientTest, AStopTokenCancelsACall) {
  generation_.hang = true;
  std::stop_source source;
  const std::jthread other([&] {
    generation_.hanging.acquire();
    source.request_stop();
  });
  EXPECT_EQ(client().Generate(request_, {.stop = source.get_token()}).status().code(),
            StatusCode::kCancelled);
  EXPECT_TRUE(ServerSawCancel());
}

TEST_F(ClientTest, ATimeoutEndsACallAndAHugeOneDoesNot) {
  EXPECT_TRUE(client().GetServerInfo({.timeout = Seconds(1e300)}).ok());
  const Status unsent = DeadlineExceeded("the deadline passed before the call was sent");
  EXPECT_EQ(client().GetServerInfo({.timeout = Seconds(0)}).status(), unsent);
  EXPECT_EQ(client().Stream(request_, {.timeout = Seconds(-1)}).Finish().status(), unsent);
  generation_.hang = true;
  EXPECT_EQ(client().Stream(request_, {.timeout = Seconds(0.05)}).Finish().status().code(),
            StatusCode::kDeadlineExceeded);
}

TEST_F(ClientTest, WaitsForALoadingServer) {
  models_.polls_until_ready = 2;
  EXPECT_EQ(client().WaitUntilReady(), OkStatus());
  EXPECT_EQ(models_.polls_until_ready, -1);

  models_.polls_until_ready = 1000;
  const Status late = client().WaitUntilReady({.timeout = Seconds(0.1)});
  EXPECT_EQ(late.code(), StatusCode::kDeadlineExceeded);
  EXPECT_THAT(std::string(Message(late)), HasSubstr(address_));
}

TEST_F(ClientTest, NamesTextThatIsNotUtf8) {
  request_.set_prompt("é\xff");
  EXPECT_EQ(client().Stream(request_).Finish().status(),
            InvalidArgument("the prompt is not valid UTF-8 at byte 2"));
}

TEST_F(ClientTest, GenerateSendsEveryFlag) {
  generation_.pieces = {Piece(0, "one ", 1), Piece(0, "two", 2)};
  const Outcome outcome = RunCli({"generate",
                                  "hi",
                                  "--model=m.gguf",
                                  "--threads=3",
                                  "--quantize=Q8_0",
                                  "--max-context=99",
                                  "--model-name=m",
                                  "--system=be brief",
                                  "--max-tokens=5",
                                  "--temperature=0.5",
                                  "--top-k=6",
                                  "--top-p=0.25",
                                  "--min-p=0.125",
                                  "--repetition-penalty=1.5",
                                  "--presence-penalty=-1",
                                  "--frequency-penalty=2",
                                  "--logit-bias=9=-4",
                                  "--seed=0",
                                  "--stop=a,b",
                                  "--stop=[c]",
                                  "--stop-token-id=8",
                                  "--ignore-eos"});

  EXPECT_EQ(outcome.out, "one two\n") << outcome.err;
  EXPECT_EQ(local_options_.model, "m.gguf");
  EXPECT_EQ(local_options_.threads, 3);
  EXPECT_EQ(local_options_.quantize, "Q8_0");
  EXPECT_EQ(local_options_.max_context, 99);
  v1::GenerateRequest expected;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"pb(model: "m"
           chat {
             messages { role: "system" content: "be brief" }
             messages { role: "user" content: "hi" }
           }
           max_tokens: 5
           sampling {
             temperature: 0.5
             top_k: 6
             top_p: 0.25
             min_p: 0.125
             repetition_penalty: 1.5
             presence_penalty: -1
             frequency_penalty: 2
             logit_bias { key: 9 value: -4 }
             seed: 0
           }
           stop: [ "a,b", "[c]" ]
           stop_token_ids: 8
           ignore_eos: true
           n: 1)pb",
      &expected));
  expected.mutable_output_format();  // present, with no format in it
  EXPECT_EQ(generation_.last_request.DebugString(), expected.DebugString());
}

TEST_F(ClientTest, GenerateFailsWhenTheStreamIsCut) {
  generation_.pieces = {Piece(0, "half", 1)};
  generation_.status = {grpc::StatusCode::INTERNAL, "broke"};
  const Outcome outcome = RunCli({"generate", "hi", "--server", address_.c_str()});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.out, "half\n");
  EXPECT_THAT(outcome.err, HasSubstr("broke"));
}

TEST_F(ClientTest, CommandsWaitForALoadingServerOnlyIfAsked) {
  models_.polls_until_ready = 1000;
  EXPECT_THAT(RunCli({"tokenize", "A", "--server", address_.c_str()}).err, HasSubstr("--wait"));
  models_.polls_until_ready = 15;
  EXPECT_EQ(RunCli({"tokenize", "A", "--server", address_.c_str(), "--wait=60"}).out, "65\n");
}

TEST_F(ClientTest, BenchSendsTheLoadsSettings) {
  generation_.pieces = {Piece(0, "a", 1), Piece(0, "b", 2)};
  generation_.pieces.back().mutable_usage()->set_completion_tokens(2);
  const Outcome outcome = RunCli({"bench", "--model=m", "--output-tokens=2", "--prompt-tokens=3",
                                  "--prompt-ids=5", "--ban-ids=7", "--top-k=4"});
  EXPECT_THAT(outcome.out, HasSubstr("\"output_tokens\":8,")) << outcome.err;
  const v1::GenerateRequest& sent = generation_.last_request;
  EXPECT_THAT(sent.token_ids().ids(), ElementsAre(5, 5, 5));
  EXPECT_TRUE(sent.ignore_eos());
  EXPECT_TRUE(sent.sampling().has_temperature());
  EXPECT_EQ(sent.sampling().top_k(), 4);
  EXPECT_EQ(sent.sampling().logit_bias().at(7), -100);
}

TEST(Output, ATerminalGetsNoControlCharacters) {
  EXPECT_EQ(cli::WithoutControls("a\x1b[2J\r\u009b£é\n\tb"), "a[2J£é\n\tb");
}

}  // namespace
}  // namespace ropewalk
