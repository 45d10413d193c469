#include "server/rest/generation_api.h"

#include <chrono>
#include <mutex>
#include <random>
#include <utility>

#include "server/access/limits.h"
#include "server/api/dispatcher.h"
#include "server/api/event_stream.h"
#include "server/api/request_plan.h"

namespace ropewalk::server::rest {
namespace {

size_t ApproximateBytes(const std::vector<api::SpelledLogprob>& logprobs) {
  size_t bytes = 0;
  for (const api::SpelledLogprob& token : logprobs) bytes += (1 + token.top.size()) * kLogprobBytes;
  return bytes;
}

Status HoldParsed(const ApiCall& call, const GenerationCall& parsed) {
  int64_t bytes = api::IndexBytes(parsed.requests[0].prompt);
  for (size_t i = 1; i < parsed.requests.size(); ++i)
    bytes += static_cast<int64_t>(parsed.requests[i].SettingsBytes());
  return call.record().caller().memory.Hold(bytes);
}

// Runs a parsed call's requests, and sends their events on as its writer words them.
// Each prompt is always waiting either for one event or for one write. So a client that stops
// reading stops the events, and no thread waits for anything.
class Job : public std::enable_shared_from_this<Job> {
 public:
  explicit Job(ApiCallPtr call) : call_(std::move(call)) {}

  void Run(GenerationParser parse) {
    call_->responder().OnClose([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Fail(ClientLeft());
    });
    const auto self = shared_from_this();
    call_->ReadBody([self, parse](JsonView body) { self->parsed_ = parse(body); },
                    [self] { self->Prepare(); });
  }

 private:
  const access::CallMemory& memory() const { return call_->record().caller().memory; }

  void Prepare() {
    if (const Status room = HoldParsed(*call_, parsed_); !room.ok()) return Fail(room);
    if (!parsed_.writer->needs_model()) return Start();
    call_->server().dispatcher.WithModel(
        call_->record().caller(), parsed_.requests[0].model, call_->body_bytes(),
        [self = shared_from_this()](const StatusOr<registry::ModelHandle>& model) {
          if (!model.ok()) return self->Fail(model.status());
          for (api::GenerationRequest& request : self->parsed_.requests) {
            const Status status = self->parsed_.writer->Prepare(**model, request);
            if (!status.ok()) return self->Fail(status);
          }
          self->Start();
        });
  }

  void Start() {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    prompts_left_ = parsed_.requests.size();
    answers_.resize(prompts_left_);
    for (api::GenerationRequest& request : parsed_.requests) {
      streams_.push_back(call_->server().dispatcher.Generate(
          call_->record().caller(), call_->body_bytes() / prompts_left_,
          [held = std::make_shared<api::GenerationRequest>(std::move(request))] {
            return std::move(*held);
          }));
    }
    for (size_t prompt = 0; prompt < streams_.size(); ++prompt) Await(prompt);
  }

  void Await(size_t prompt) {
    streams_[prompt]->Next(
        [self = shared_from_this(), prompt](const StatusOr<api::GenerationEvent>& event) {
          const Status status = event.ok() ? self->OnEvent(prompt, *event) : event.status();
          if (!status.ok()) self->Fail(status);
        });
  }

  Status OnEvent(size_t prompt, const api::GenerationEvent& event) {
    const std::lock_guard lock(mutex_);
    if (ended_) return OkStatus();
    if (event.header) model_ = event.header->model;
    if (event.usage) {
      Count(*event.usage);
      --prompts_left_;
    }
    if (!parsed_.stream) return Gather(prompt, event);

    std::string events = parsed_.writer->Events(prompt, event);
    const access::CallMemory unsent = memory().Part();
    RW_RETURN_IF_ERROR(unsent.Hold(std::ssize(events)));
    if (prompts_left_ == 0) {
      ended_ = true;
      call_->End(OkStatus(), Summary());
      events += parsed_.writer->LastEvents(usage_);
    }
    Stream(std::move(events), event.usage ? std::nullopt : std::optional(prompt), unsent);
    return OkStatus();
  }

  Status Gather(size_t prompt, const api::GenerationEvent& event) {
    api::Append(event, answers_[prompt]);
    const size_t before = gathered_bytes_;
    gathered_bytes_ += ApproximateBytes(event.prompt_logprobs);
    for (const api::ChoicePiece& piece : event.choices) {
      gathered_bytes_ += ApproximateBytes(piece.logprobs) + piece.text.size() +
                         piece.reasoning.size() + piece.token_ids.size() * sizeof(TokenId);
    }
    if (gathered_bytes_ > access::kMaxWholeAnswerBytes) {
      return ResourceExhausted("the answer is over {} MiB; set stream",
                               access::kMaxWholeAnswerBytes >> 20);
    }
    // A vector or a string may have room for as much again.
    RW_RETURN_IF_ERROR(memory().Hold(2 * static_cast<int64_t>(gathered_bytes_ - before)));
    if (!event.usage) Await(prompt);
    if (prompts_left_ > 0) return OkStatus();

    ended_ = true;
    // Writing a large answer here would hold up every other stream's tokens.
    const Task send = [self = shared_from_this()] {
      self->call_->Answer(self->parsed_.writer->Whole(self->answers_, self->usage_),
                          self->Summary());
    };
    if (gathered_bytes_ <= api::Dispatcher::kLargeRequestBytes) {
      send();
    } else {
      call_->server().dispatcher.Run(call_->record().caller(), gathered_bytes_, send);
    }
    return OkStatus();
  }

  // The status line waits for the first event, so that most errors get a status of their own.
  void Stream(std::string events, std::optional<size_t> next_prompt,
              const access::CallMemory& unsent = {}) {
    auto written = [self = shared_from_this(), next_prompt, unsent](bool ok) {
      if (ok && next_prompt) self->Await(*next_prompt);
    };
    http::HttpResponder& responder = call_->responder();
    if (!std::exchange(begun_, true)) {
      http::HttpResponse head{200,
                              "",
                              "text/event-stream; charset=utf-8",
                              {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
      if (!ended_) {
        head.body = std::move(events);
        return responder.Begin(call_->Stamped(std::move(head)), std::move(written));
      }
      responder.Begin(call_->Stamped(std::move(head)), {});
    }
    responder.Write(std::move(events), /*last=*/ended_, std::move(written));
  }

  void Fail(const Status& error) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(ended_, true)) return;
    for (const auto& stream : streams_) stream->Cancel(error);
    if (!begun_) return call_->Fail(error, Summary());
    call_->End(error, Summary());
    Stream(parsed_.writer->ErrorEvents(error), std::nullopt);
  }

  void Count(const api::TokenUsage& usage) {
    usage_.prompt_tokens += usage.prompt_tokens;
    usage_.completion_tokens += usage.completion_tokens;
    usage_.cached_tokens += usage.cached_tokens;
    usage_.dropped_tokens += usage.dropped_tokens;
    usage_.reasoning_tokens += usage.reasoning_tokens;
  }

  api::CallSummary Summary() const {
    return {model_, usage_.prompt_tokens, usage_.completion_tokens};
  }

  const ApiCallPtr call_;
  GenerationCall parsed_;  // the worker's alone until Start

  std::mutex mutex_;
  std::vector<std::shared_ptr<api::EventStream>> streams_;  // fixed once Start returns
  size_t prompts_left_ = 0;
  bool begun_ = false;
  bool ended_ = false;
  std::string model_;
  api::TokenUsage usage_;
  std::vector<api::GenerationEvent> answers_;
  size_t gathered_bytes_ = 0;
};

}  // namespace

void Generate(const ApiCallPtr& call, GenerationParser parse) {
  std::make_shared<Job>(call)->Run(parse);
}

void CountTokens(const ApiCallPtr& call, GenerationParser parse) {
  const auto parsed = std::make_shared<GenerationCall>();
  const auto count = [call, parsed](const StatusOr<registry::ModelHandle>& model) {
    if (!model.ok()) return call->Fail(model.status());
    const auto ids = api::EncodePrompt(**model, parsed->requests[0].prompt);
    if (!ids.ok()) return call->Fail(ids.status());
    call->Answer(
        Object({{"object", If(call->dialect() == Dialect::kOpenAi, "response.input_tokens")},
                {"input_tokens", ids->size()}}),
        {(*model)->name});
  };
  call->ReadBody([parsed, parse](JsonView body) { *parsed = parse(body); },
                 [call, parsed, count] {
                   if (const Status room = HoldParsed(*call, *parsed); !room.ok())
                     return call->Fail(room);
                   call->server().dispatcher.WithModel(call->record().caller(),
                                                       parsed->requests[0].model,
                                                       call->body_bytes(), count);
                 });
}

std::string NewId(std::string_view prefix) {
  static thread_local std::random_device entropy;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, entropy(), entropy(), entropy());
}

JsonText Warnings(const api::GenerationHeader& header) {
  return If(!header.warnings.empty(), ArrayOf(header.warnings));
}

int64_t UnixSeconds() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

}  // namespace ropewalk::server::rest
