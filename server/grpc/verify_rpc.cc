// GenerationService's Verify.
#include <utility>

#include "server/grpc/messages.h"

namespace ropewalk::server::rpc {
namespace {

// Reads the prompts' replays one after another, and answers at the first difference.
class VerifyCall : public std::enable_shared_from_this<VerifyCall> {
 public:
  VerifyCall(Call call, api::Claim claim) : call_(std::move(call)), claim_(std::move(claim)) {}

  void Start(std::vector<api::GenerationRequest> requests, size_t bytes) {
    for (api::GenerationRequest& request : requests) {
      request.deadline = call_.deadline();
      streams_.push_back(call_.server().dispatcher.Generate(
          call_.caller(), bytes / requests.size(),
          [held = std::make_shared<api::GenerationRequest>(std::move(request))] {
            return std::move(*held);
          }));
    }
    call_.OnAbandoned([streams = streams_](const Status& why) {
      for (const auto& stream : streams) stream->Cancel(why);
    });
    AwaitEvent();
  }

 private:
  void AwaitEvent() {
    streams_[prompt_]->Next(
        [self = shared_from_this()](const StatusOr<api::GenerationEvent>& event) {
          if (event.ok()) return self->OnEvent(*event);
          self->CancelTheRest();
          self->call_.Finish(event.status(), self->summary_);
        });
  }

  void OnEvent(const api::GenerationEvent& event) {
    api::Append(event, replayed_);
    if (!event.usage) return AwaitEvent();
    const api::GenerationEvent replayed = std::exchange(replayed_, {});
    summary_.model = replayed.header->model;
    summary_.prompt_tokens += event.usage->prompt_tokens;
    summary_.completion_tokens += event.usage->completion_tokens;
    const auto first = static_cast<int>(prompt_ * replayed.choices.size());
    const std::optional<api::Difference> difference = api::Compare(claim_, first, replayed);
    if (!difference && ++prompt_ < streams_.size()) return AwaitEvent();
    CancelTheRest();
    call_.Reply(Verdict(difference, replayed.header->fingerprint), summary_);
  }

  void CancelTheRest() const {
    for (const auto& stream : streams_) stream->Cancel(Cancelled("the call has its verdict"));
  }

  v1::VerifyResponse Verdict(const std::optional<api::Difference>& difference,
                             const std::string& fingerprint) const {
    v1::VerifyResponse response;
    response.set_verified(!difference);
    response.set_fingerprint(fingerprint);
    for (const api::ChoicePiece& choice : claim_.choices) {
      response.set_tokens(response.tokens() + static_cast<int>(choice.token_ids.size()));
    }
    if (!difference) return response;
    response.set_difference(difference->description);
    response.set_choice(difference->choice);
    if (difference->token_index) response.set_token_index(*difference->token_index);
    if (difference->expected_token) response.set_expected_token_id(*difference->expected_token);
    return response;
  }

  const Call call_;
  const api::Claim claim_;
  std::vector<std::shared_ptr<api::EventStream>> streams_;
  size_t prompt_ = 0;
  api::GenerationEvent replayed_;
  api::CallSummary summary_;
};

}  // namespace

void ServeVerify(const Call& call, const Payload& request) {
  call.server().dispatcher.Run(call.caller(), request.size(), [call, request] {
    if (const Status gone = call.abandoned(); !gone.ok()) return call.Finish(gone);
    StatusOr<Verification> parsed = ParseVerify(request);
    if (!parsed.ok()) return call.Finish(parsed.status());
    std::make_shared<VerifyCall>(call, std::move(parsed->claim))
        ->Start(std::move(parsed->requests), request.size());
  });
}

}  // namespace ropewalk::server::rpc
