#include <google/protobuf/unknown_field_set.h>

#include <map>
#include <utility>

#include "server/grpc/messages.h"
#include "server/grpc/services.h"

namespace ropewalk::server::rpc {
namespace {

// A whole answer. Log-probabilities are kept in their wire form, a tenth of the size.
class GatheredAnswer {
 public:
  Status Add(const api::GenerationEvent& event, const access::CallMemory& memory) {
    v1::GenerateStreamResponse message = ToProto(event);
    const size_t bytes = message.ByteSizeLong();
    bytes_ += bytes;
    if (bytes_ > access::kMaxWholeAnswerBytes) {
      return ResourceExhausted("the answer is over {} MiB; use GenerateStream",
                               access::kMaxWholeAnswerBytes >> 20);
    }
    // A string may have room for as much again.
    RW_RETURN_IF_ERROR(memory.Hold(2 * static_cast<int64_t>(bytes)));
    api::Append(event, rest_);
    rest_.prompt_logprobs.clear();
    v1::GenerateResponse prompt;
    prompt.mutable_prompt_logprobs()->Swap(message.mutable_prompt_logprobs());
    prompt.AppendToString(&prompt_scores_);
    for (v1::Choice& choice : *message.mutable_choices()) {
      rest_.choices[choice.index()].logprobs = std::vector<api::SpelledLogprob>();
      v1::Choice scored;
      scored.mutable_logprobs()->Swap(choice.mutable_logprobs());
      scored.AppendToString(&scores_[choice.index()]);
    }
    return OkStatus();
  }

  // Messages that follow each other on the wire are read as one, and a GenerateResponse has the
  // fields of a stream's message.
  std::string Take() {
    v1::GenerateStreamResponse rest = ToProto(std::exchange(rest_, {}));
    google::protobuf::UnknownFieldSet choices;
    for (const v1::Choice& choice : rest.choices()) {
      std::string& scores = scores_[choice.index()];
      choice.AppendToString(&scores);
      choices.AddLengthDelimited(v1::GenerateResponse::kChoicesFieldNumber)->swap(scores);
    }
    rest.clear_choices();
    v1::GenerateStreamResponse::GetReflection()->MutableUnknownFields(&rest)->Swap(&choices);
    rest.AppendToString(&prompt_scores_);
    return std::move(prompt_scores_);
  }

 private:
  api::GenerationEvent rest_;
  std::string prompt_scores_;
  std::map<int, std::string> scores_;
  size_t bytes_ = 0;
};

// A call is always waiting either for one event or for one write, so a client that stops reading
// stops the events.
class GenerationCall : public std::enable_shared_from_this<GenerationCall> {
 public:
  GenerationCall(Call call, bool streams) : call_(std::move(call)), streams_(streams) {}

  void Start(const Payload& payload) {
    generation_ = call_.server().dispatcher.Generate(
        call_.caller(), payload.size(),
        [payload, deadline = call_.deadline()]() -> StatusOr<api::GenerationRequest> {
          RW_ASSIGN_OR_RETURN(const auto message, payload.Parse<v1::GenerateRequest>());
          RW_ASSIGN_OR_RETURN(api::GenerationRequest request, FromProto(message));
          RW_RETURN_IF_ERROR(payload.memory.Hold(api::IndexBytes(request.prompt)));
          request.deadline = deadline;
          return request;
        });
    call_.OnAbandoned([generation = generation_](const Status& why) { generation->Cancel(why); });
    AwaitEvent();
  }

 private:
  void AwaitEvent() {
    generation_->Next([self = shared_from_this()](const StatusOr<api::GenerationEvent>& event) {
      const Status status = event.ok() ? self->OnEvent(*event) : event.status();
      if (!status.ok()) self->call_.Finish(status, self->summary_);
    });
  }

  Status OnEvent(const api::GenerationEvent& event) {
    if (event.header) summary_ = {event.header->model, event.header->prompt_tokens};
    for (const api::ChoicePiece& piece : event.choices) {
      summary_.completion_tokens += static_cast<int>(piece.token_ids.size());
    }
    if (!streams_) {
      RW_RETURN_IF_ERROR(answer_.Add(event, call_.caller().memory));
      event.usage ? call_.Reply(answer_.Take(), summary_) : AwaitEvent();
    } else if (event.usage) {
      call_.Reply(ToProto(event), summary_);
    } else {
      call_.Write(ToProto(event), [self = shared_from_this()] { self->AwaitEvent(); });
    }
    return OkStatus();
  }

  const Call call_;
  const bool streams_;
  std::shared_ptr<api::EventStream> generation_;
  GatheredAnswer answer_;
  api::CallSummary summary_;
};

Method GenerationMethod(const char* name, bool streams) {
  return OneMessage(name, Access::kUser, [streams](const Call& call, const Payload& payload) {
    std::make_shared<GenerationCall>(call, streams)->Start(payload);
  });
}

// Answered on a worker thread, once the model that the request names is loaded.
template <typename Request>
void AnswerWithModel(const Call& call, const Payload& payload) {
  api::Dispatcher& dispatcher = call.server().dispatcher;
  dispatcher.Run(call.caller(), payload.size(), [=, &dispatcher] {
    if (const Status gone = call.abandoned(); !gone.ok()) return call.Finish(gone);
    const auto request = std::make_shared<Request>();
    if (const Status parsed = payload.ParseInto(*request); !parsed.ok()) return call.Finish(parsed);
    dispatcher.WithModel(call.caller(), request->model(), payload.size(),
                         [call, request](const StatusOr<registry::ModelHandle>& model) {
                           if (!model.ok()) return call.Finish(model.status());
                           call.Reply(Answer(**model, *request), {(*model)->name});
                         });
  });
}

}  // namespace

Service GenerationService() {
  return {"ropewalk.v1.GenerationService",
          {GenerationMethod("Generate", /*streams=*/false),
           GenerationMethod("GenerateStream", /*streams=*/true),
           OneMessage("Tokenize", Access::kUser, AnswerWithModel<v1::TokenizeRequest>),
           OneMessage("Detokenize", Access::kUser, AnswerWithModel<v1::DetokenizeRequest>),
           OneMessage("Embed", Access::kUser, ServeEmbed),
           OneMessage("Rerank", Access::kUser, ServeRerank),
           OneMessage("Verify", Access::kUser, ServeVerify)}};
}

}  // namespace ropewalk::server::rpc
