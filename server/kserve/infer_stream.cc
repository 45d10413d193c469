#include "server/kserve/infer_stream.h"

#include <map>
#include <memory>
#include <utility>

#include "server/kserve/inference.h"

namespace ropewalk::kserve {
namespace {

// Further requests are not read until one of these has ended.
constexpr size_t kMaxOpenRequests = 256;

// Counts a request once. One whose client leaves during a write never has a last reply.
class Outcome {
 public:
  explicit Outcome(CallRecord record) : record_(std::move(record)) {}
  ~Outcome() {
    if (!ended_) record_.End(Cancelled("the client cancelled the call"), summary_);
  }

  void Note(const Inference::Reply& reply) {
    summary_ = reply.summary;
    ended_ = reply.last;
    if (ended_) record_.End(reply.status, summary_);
  }

 private:
  const CallRecord record_;
  CallSummary summary_;
  bool ended_ = false;
};

// Each open request has at most one reply waiting to leave, so a client that stops reading stops
// them. All but Send runs on the port's thread. The call keeps it alive until it is abandoned.
class InferStream final : public std::enable_shared_from_this<InferStream> {
 public:
  explicit InferStream(Call call) : call_(std::move(call)) {}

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
    call_.Read([self = shared_from_this()](const std::optional<Payload>& request) {
      self->reading_ = false;
      self->client_done_ = !request || !self->call_.abandoned().ok();
      if (!self->client_done_) self->Open(*request);
      self->Advance();
    });
  }

  void Open(const Payload& request) {
    const CallRecord record = call_.NewRecord("ModelInfer");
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

  const Call call_;
  std::map<uint64_t, std::shared_ptr<Inference>> open_;
  uint64_t requests_ = 0;
  bool reading_ = false;
  bool client_done_ = false;
};

}  // namespace

void ServeInferStream(const Call& call) { std::make_shared<InferStream>(call)->Start(); }

}  // namespace ropewalk::kserve
