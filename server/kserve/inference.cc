#include "server/kserve/inference.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "server/kserve/module_model.h"

namespace ropewalk::server::kserve {
namespace {

// It is repeated in every response.
constexpr size_t kMaxIdBytes = 1024;

// Further requests are not read until one of these has ended.
constexpr size_t kMaxOpenRequests = 256;

// Counts a request once. One whose client leaves during a write never has a last reply.
class Outcome {
 public:
  explicit Outcome(api::CallRecord record) : record_(std::move(record)) {}
  ~Outcome() {
    if (!ended_) record_.End(Cancelled("the client cancelled the call"), summary_);
  }

  void Note(const Inference::Reply& reply) {
    summary_ = reply.summary;
    ended_ = reply.last;
    if (ended_) record_.End(reply.status, summary_);
  }

 private:
  const api::CallRecord record_;
  api::CallSummary summary_;
  bool ended_ = false;
};

// Each open request has at most one reply waiting to leave, so a client that stops reading stops
// them. All but Send runs on the port's thread. The call keeps it alive until it is abandoned.
class InferStream final : public std::enable_shared_from_this<InferStream> {
 public:
  explicit InferStream(rpc::Call call) : call_(std::move(call)) {}

  void Start() {
    call_.OnAbandoned([self = shared_from_this()](const Status& why) {
      for (const auto& [number, inference] : self->open_) inference->Cancel(why);
    });
    Advance();
  }

 private:
  void Advance() {
    if (client_done_ && open_.empty()) return call_.Finish(call_.abandoned());
    if (client_done_ || open_.size() >= kMaxOpenRequests || std::exchange(reading_, true)) return;
    call_.Read([self = shared_from_this()](const std::optional<rpc::Payload>& request) {
      self->reading_ = false;
      self->client_done_ = !request || !self->call_.abandoned().ok();
      if (!self->client_done_) self->Open(*request);
      self->Advance();
    });
  }

  void Open(const rpc::Payload& request) {
    const api::CallRecord record = call_.NewRecord("ModelInfer");
    const auto inference =
        std::make_shared<Inference>(call_.server(), record, call_.deadline(), /*may_stream=*/true);
    const uint64_t number = ++requests_;
    open_[number] = inference;
    const auto outcome = std::make_shared<Outcome>(record);
    inference->Start(request, [weak = weak_from_this(), outcome, number](Inference::Reply reply) {
      outcome->Note(reply);
      if (const auto self = weak.lock()) self->Send(number, std::move(reply));
    });
  }

  void Send(uint64_t number, Inference::Reply reply) {
    inference::ModelStreamInferResponse message;
    if (!reply.status.ok()) {
      message.set_error_message(fmt::format("{}: {}", absl::StatusCodeToString(reply.status.code()),
                                            Excerpt(Message(reply.status), 1024)));
    }
    (*reply.response.mutable_parameters())["triton_final_response"].set_bool_param(reply.last);
    *message.mutable_infer_response() = std::move(reply.response);
    call_.Write(message, [self = shared_from_this(), number, last = reply.last] {
      if (!last) return self->open_[number]->Continue();
      self->open_.erase(number);
      self->Advance();
    });
  }

  const rpc::Call call_;
  std::map<uint64_t, std::shared_ptr<Inference>> open_;
  uint64_t requests_ = 0;
  bool reading_ = false;
  bool client_done_ = false;
};

}  // namespace

bool NamesModule(const api::ServiceContext& server, const std::string& name) {
  return HasModule(server, name) &&
         std::ranges::count(server.models.Catalog(), name,
                            &registry::ModelRegistry::Listing::name) == 0;
}

Status CheckVersion(const std::string& version) {
  if (version.empty() || version == kModelVersion) return OkStatus();
  return NotFound("there is no version \"{}\"; every model has only version {}", Excerpt(version),
                  kModelVersion);
}

Inference::Inference(const api::ServiceContext& server, api::CallRecord call,
                     Clock::time_point deadline, bool may_stream)
    : server_(server), call_(std::move(call)), deadline_(deadline), may_stream_(may_stream) {}

void Inference::Start(const rpc::Payload& request, Reader reader) {
  reader_ = std::move(reader);
  request_memory_ = request.memory;
  // A stream's key may have been removed since it began.
  Status allowed = call_.Authorize();
  if (allowed.ok()) allowed = request_memory_.Hold(access::CallMemory::kFreeBytes);
  if (!allowed.ok()) return Send(allowed);
  server_.dispatcher.Run(call_.caller(), request.size(), [self = shared_from_this(), request] {
    if (const Status status = self->Dispatch(request); !status.ok()) self->Send(status);
  });
}

Status Inference::Dispatch(const rpc::Payload& payload) {
  RW_RETURN_IF_ERROR(cancellation());
  RW_ASSIGN_OR_RETURN(auto request, payload.Parse<inference::ModelInferRequest>());
  if (request.id().size() > kMaxIdBytes) {
    return InvalidArgument("id has {} bytes; the limit is {}", request.id().size(), kMaxIdBytes);
  }
  id_ = request.id();
  // Only now, so that a client can tell which of a stream's requests was turned away.
  RW_RETURN_IF_ERROR(call_.Admit());
  RW_RETURN_IF_ERROR(CheckVersion(request.model_version()));
  if (!NamesModule(server_, request.model_name())) return Generate(request, payload.size());

  const auto self = shared_from_this();
  return RunModule(
      server_, call_.caller(), request, deadline_, [self] { return !self->cancellation().ok(); },
      [self](StatusOr<inference::ModelInferResponse> response) {
        self->Send(std::move(response));
      });
}

Status Inference::Generate(inference::ModelInferRequest& request, size_t request_bytes) {
  StatusOr<TextRequest> text = ReadTextRequest(request);
  if (!text.ok()) {
    // A misspelt module's inputs would otherwise be blamed.
    const Status found = server_.models.Find(request.model_name()).status();
    return absl::IsNotFound(found) ? found : text.status();
  }
  if (text->stream && !may_stream_) {
    return InvalidArgument("stream is true, which needs ModelStreamInfer");
  }
  stream_ = text->stream;
  // Each choice starts with the echo, and is copied into the response.
  const size_t echoes = text->echo.size() * std::clamp(text->generation.n, 1, access::kMaxChoices);
  if (echoes <= access::kMaxWholeAnswerBytes) {
    RW_RETURN_IF_ERROR(request_memory_.Hold(2 * static_cast<int64_t>(echoes)));
  }
  answer_.emplace(*text);
  text->generation.deadline = std::min(text->generation.deadline, deadline_);
  {
    const std::lock_guard lock(mutex_);
    RW_RETURN_IF_ERROR(cancellation_);
    generation_ = server_.dispatcher.Generate(
        call_.caller(), request_bytes,
        [generation = std::move(text->generation)] { return generation; });
  }
  Continue();
  return OkStatus();
}

void Inference::Continue() {
  generation_->Next([self = shared_from_this()](const StatusOr<api::GenerationEvent>& event) {
    self->OnEvent(event);
  });
}

void Inference::OnEvent(const StatusOr<api::GenerationEvent>& event) {
  const Status status = event.ok() ? answer_->Add(*event) : event.status();
  if (!status.ok()) return Send(status);
  summary_ = answer_->summary();
  const bool last = event->usage.has_value();
  if (!last && !(stream_ && answer_->has_news())) return Continue();
  inference::ModelInferResponse response;
  answer_->Flush(response);
  Send(std::move(response), last);
}

void Inference::Send(StatusOr<inference::ModelInferResponse> response, bool last) {
  Reply reply{response.status(), {}, last, summary_};
  if (response.ok()) {
    reply.response = *std::move(response);
    reply.response.set_model_version(kModelVersion);
  }
  reply.response.set_id(id_);
  // The reader may own this object, so it is let go with the last reply.
  const Reader reader = last ? std::exchange(reader_, nullptr) : reader_;
  reader(std::move(reply));
}

void Inference::Cancel(const Status& reason) {
  std::unique_lock lock(mutex_);
  cancellation_.Update(reason);
  const std::shared_ptr<api::EventStream> generation = generation_;
  lock.unlock();
  if (generation) generation->Cancel(reason);
}

Status Inference::cancellation() {
  const std::lock_guard lock(mutex_);
  return cancellation_;
}

void ServeInferStream(const rpc::Call& call) { std::make_shared<InferStream>(call)->Start(); }

}  // namespace ropewalk::server::kserve
