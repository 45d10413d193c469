// The methods take raw bytes, so that a large message is parsed on a worker thread and a broken
// one gets an error that says so.
#include <utility>

#include "client/cpp/add_piece.h"
#include "ropewalk/v1/generation.grpc.pb.h"
#include "server/rpc/call.h"
#include "server/rpc/messages.h"
#include "server/rpc/services.h"

namespace ropewalk {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;

// A call is always waiting either for one event or for one write, and only that wait's end
// finishes it. So it finishes once, and a client that stops reading stops the events.
template <typename Reactor>
class GenerationReactor : public Reactor {
 public:
  GenerationReactor(const Call& call, const ByteBuffer& bytes, Dispatcher& dispatcher)
      : call_(call),
        generation_(dispatcher.Generate(
            bytes.Length(), [bytes, deadline = call.deadline()]() -> StatusOr<GenerationRequest> {
              RW_ASSIGN_OR_RETURN(const auto message, ParseMessage<v1::GenerateRequest>(bytes));
              RW_ASSIGN_OR_RETURN(GenerationRequest request, FromProto(message));
              request.deadline = deadline;
              return request;
            })) {}

  void AwaitEvent() {
    generation_->Next([this](const StatusOr<GenerationEvent>& event) {
      if (!event.ok()) return End(event.status());
      OnMessage(ToProto(*event));
    });
  }

  void OnCancel() override { generation_->Cancel(call_.Abandoned()); }
  void OnDone() override { delete this; }

 protected:
  virtual void OnMessage(const v1::GenerateStreamResponse& message) = 0;
  void End(const Status& status) { this->Finish(call_.End(status)); }

  const Call call_;

 private:
  const std::shared_ptr<EventStream> generation_;
};

class StreamReactor final : public GenerationReactor<grpc::ServerWriteReactor<ByteBuffer>> {
 public:
  using GenerationReactor::GenerationReactor;

  void OnWriteDone(bool ok) override {
    if (!ok) return End(call_.Abandoned());
    AwaitEvent();
  }

 private:
  void OnMessage(const v1::GenerateStreamResponse& message) override {
    if (const Status status = SerializeMessage(message, bytes_); !status.ok()) return End(status);
    if (message.has_usage()) return StartWriteAndFinish(&bytes_, {}, call_.End(OkStatus()));
    StartWrite(&bytes_);
  }

  ByteBuffer bytes_;
};

class WholeAnswerReactor final : public GenerationReactor<grpc::ServerUnaryReactor> {
 public:
  WholeAnswerReactor(const Call& call, const ByteBuffer& request, ByteBuffer& response,
                     Dispatcher& dispatcher)
      : GenerationReactor(call, request, dispatcher), response_(response) {}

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
using RawService = Api::WithRawCallbackMethod_Generate<Api::WithRawCallbackMethod_GenerateStream<
    Api::WithRawCallbackMethod_Tokenize<Api::WithRawCallbackMethod_Detokenize<Api::Service>>>>;

class GenerationService final : public RawService {
 public:
  explicit GenerationService(const ServiceContext& context) : server_(context) {
    for (const char* rpc : {"Generate", "GenerateStream", "Tokenize", "Detokenize"}) {
      server_.metrics.DeclareRpc(rpc);
    }
  }

  grpc::ServerUnaryReactor* Generate(CallbackServerContext* context, const ByteBuffer* request,
                                     ByteBuffer* response) override {
    auto* reactor = new WholeAnswerReactor(Call("Generate", *context, server_.metrics), *request,
                                           *response, server_.dispatcher);
    reactor->AwaitEvent();
    return reactor;
  }

  grpc::ServerWriteReactor<ByteBuffer>* GenerateStream(CallbackServerContext* context,
                                                       const ByteBuffer* request) override {
    auto* reactor = new StreamReactor(Call("GenerateStream", *context, server_.metrics), *request,
                                      server_.dispatcher);
    reactor->AwaitEvent();
    return reactor;
  }

  grpc::ServerUnaryReactor* Tokenize(CallbackServerContext* context, const ByteBuffer* request,
                                     ByteBuffer* response) override {
    return AnswerOnWorker<v1::TokenizeRequest>("Tokenize", context, request, response);
  }

  grpc::ServerUnaryReactor* Detokenize(CallbackServerContext* context, const ByteBuffer* request,
                                       ByteBuffer* response) override {
    return AnswerOnWorker<v1::DetokenizeRequest>("Detokenize", context, request, response);
  }

 private:
  template <typename Request>
  grpc::ServerUnaryReactor* AnswerOnWorker(const char* rpc, CallbackServerContext* context,
                                           const ByteBuffer* request, ByteBuffer* response) {
    const Call call(rpc, *context, server_.metrics);
    const auto answer = [=, this]() -> Status {
      if (context->IsCancelled()) return call.Abandoned();
      RW_ASSIGN_OR_RETURN(const auto message, ParseMessage<Request>(*request));
      RW_ASSIGN_OR_RETURN(const ModelHandle model, server_.models.Find(message.model()));
      RW_ASSIGN_OR_RETURN(const auto reply, Answer(*model, message));
      return SerializeMessage(reply, *response);
    };
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const Status queued =
        server_.dispatcher.Run(request->Length(), [=] { reactor->Finish(call.End(answer())); });
    if (!queued.ok()) reactor->Finish(call.End(queued));
    return reactor;
  }

  const ServiceContext server_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGenerationService(const ServiceContext& context) {
  return std::make_unique<GenerationService>(context);
}

}  // namespace ropewalk
