// The methods take raw bytes, so that a large message is parsed on a worker thread and a broken
// one gets an error that says so.
#include <utility>

#include "client/cpp/add_piece.h"
#include "ropewalk/v1/generation.grpc.pb.h"
#include "server/embedding/embedding_rpc.h"
#include "server/rpc/call.h"
#include "server/rpc/messages.h"
#include "server/rpc/services.h"
#include "server/rpc/stall_watch.h"

namespace ropewalk {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;

// A call is always waiting either for one event or for one write, and only that wait's end
// finishes it. So it finishes once, and a client that stops reading stops the events.
template <typename Reactor>
class GenerationReactor : public Reactor {
 public:
  explicit GenerationReactor(Call call) : call_(std::move(call)) {}

  Reactor* Start(const ByteBuffer& bytes, Dispatcher& dispatcher) {
    if (const Status admitted = call_.Admit(); !admitted.ok()) {
      End(admitted);
      return this;
    }
    generation_ = dispatcher.Generate(
        call_.caller(), bytes.Length(),
        [bytes, deadline = call_.deadline()]() -> StatusOr<GenerationRequest> {
          RW_ASSIGN_OR_RETURN(const auto message, ParseMessage<v1::GenerateRequest>(bytes));
          RW_ASSIGN_OR_RETURN(GenerationRequest request, FromProto(message));
          request.deadline = deadline;
          return request;
        });
    AwaitEvent();
    return this;
  }

  void OnCancel() override {
    if (generation_) generation_->Cancel(call_.Abandoned());
  }
  void OnDone() override { delete this; }

 protected:
  virtual void OnMessage(const v1::GenerateStreamResponse& message) = 0;

  void AwaitEvent() {
    generation_->Next([this](const StatusOr<GenerationEvent>& event) {
      if (!event.ok()) return End(event.status());
      if (event->header) summary_ = {event->header->model, event->header->prompt_tokens};
      for (const ChoicePiece& piece : event->choices) {
        summary_.completion_tokens += static_cast<int>(piece.token_ids.size());
      }
      OnMessage(ToProto(*event));
    });
  }

  grpc::Status Account(const Status& status) const { return call_.End(status, summary_); }
  void End(const Status& status) {
    watch_.AwaitClient();
    this->Finish(Account(status));
  }

  const Call call_;
  StallWatch watch_{call_.context()};

 private:
  std::shared_ptr<EventStream> generation_;
  CallSummary summary_;
};

class StreamReactor final : public GenerationReactor<grpc::ServerWriteReactor<ByteBuffer>> {
 public:
  using GenerationReactor::GenerationReactor;

  void OnWriteDone(bool ok) override {
    watch_.ClientMoved();
    if (!ok) return End(call_.Abandoned());
    AwaitEvent();
  }

 private:
  void OnMessage(const v1::GenerateStreamResponse& message) override {
    if (const Status status = SerializeMessage(message, bytes_); !status.ok()) return End(status);
    watch_.AwaitClient();
    if (message.has_usage()) return StartWriteAndFinish(&bytes_, {}, Account(OkStatus()));
    StartWrite(&bytes_);
  }

  ByteBuffer bytes_;
};

class WholeAnswerReactor final : public GenerationReactor<grpc::ServerUnaryReactor> {
 public:
  WholeAnswerReactor(Call call, ByteBuffer& response)
      : GenerationReactor(std::move(call)), response_(response) {}

 private:
  void OnMessage(const v1::GenerateStreamResponse& message) override {
    bytes_ += message.ByteSizeLong();
    if (bytes_ > kMaxWholeAnswerBytes) {
      return End(ResourceExhausted("the answer is over {} MiB; use GenerateStream",
                                   kMaxWholeAnswerBytes >> 20));
    }
    AddPiece(message, answer_);
    if (message.has_usage()) return End(SerializeMessage(answer_, response_));
    AwaitEvent();
  }

  ByteBuffer& response_;
  v1::GenerateResponse answer_;
  size_t bytes_ = 0;
};

using Api = v1::GenerationService;
using RawTextService = Api::WithRawCallbackMethod_Tokenize<Api::WithRawCallbackMethod_Detokenize<
    Api::WithRawCallbackMethod_Embed<Api::WithRawCallbackMethod_Rerank<Api::Service>>>>;
using RawService =
    Api::WithRawCallbackMethod_Generate<Api::WithRawCallbackMethod_GenerateStream<RawTextService>>;

class GenerationService final : public RawService {
 public:
  explicit GenerationService(const ServiceContext& context) : server_(context) {
    for (const char* rpc :
         {"Generate", "GenerateStream", "Tokenize", "Detokenize", "Embed", "Rerank"}) {
      server_.metrics.DeclareRpc(rpc);
    }
  }

  grpc::ServerUnaryReactor* Generate(CallbackServerContext* context, const ByteBuffer* request,
                                     ByteBuffer* response) override {
    auto* reactor = new WholeAnswerReactor(Call("Generate", *context, server_), *response);
    return reactor->Start(*request, server_.dispatcher);
  }

  grpc::ServerWriteReactor<ByteBuffer>* GenerateStream(CallbackServerContext* context,
                                                       const ByteBuffer* request) override {
    auto* reactor = new StreamReactor(Call("GenerateStream", *context, server_));
    return reactor->Start(*request, server_.dispatcher);
  }

  grpc::ServerUnaryReactor* Tokenize(CallbackServerContext* context, const ByteBuffer* request,
                                     ByteBuffer* response) override {
    return AnswerUnary<v1::TokenizeRequest>("Tokenize", context, request, response);
  }

  grpc::ServerUnaryReactor* Detokenize(CallbackServerContext* context, const ByteBuffer* request,
                                       ByteBuffer* response) override {
    return AnswerUnary<v1::DetokenizeRequest>("Detokenize", context, request, response);
  }

  grpc::ServerWriteReactor<ByteBuffer>* Embed(CallbackServerContext* context,
                                              const ByteBuffer* request) override {
    return ServeEmbed(server_, *context, *request);
  }

  grpc::ServerUnaryReactor* Rerank(CallbackServerContext* context, const ByteBuffer* request,
                                   ByteBuffer* response) override {
    return ServeRerank(server_, *context, *request, *response);
  }

 private:
  template <typename Request>
  grpc::ServerUnaryReactor* AnswerUnary(const char* rpc, CallbackServerContext* context,
                                        const ByteBuffer* request, ByteBuffer* response) {
    return AnswerWithModel<Request>(
        Call(rpc, *context, server_), *context, server_.dispatcher, *request, *response,
        [](const ServedModel& model, const Request& message) { return Answer(model, message); });
  }

  const ServiceContext server_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGenerationService(const ServiceContext& context) {
  return std::make_unique<GenerationService>(context);
}

}  // namespace ropewalk
