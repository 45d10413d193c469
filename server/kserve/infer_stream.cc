#include "server/kserve/infer_stream.h"

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "server/kserve/inference.h"
#include "server/rpc/call.h"
#include "server/rpc/stall_watch.h"

namespace ropewalk::kserve {
namespace {

// Further requests are not read until one of these has ended.
constexpr size_t kMaxOpenRequests = 256;

// Each open request has at most one reply in the outbox, so a client that stops reading stops them.
// An Inference is never called with the lock held, since it may reply at once.
class InferStream final : public BidiReactor, public std::enable_shared_from_this<InferStream> {
 public:
  InferStream(grpc::CallbackServerContext& context, const ServiceContext& server)
      : context_(context), server_(server), call_("ModelStreamInfer", context, server) {}

  void Start() {
    self_ = shared_from_this();
    const std::lock_guard lock(mutex_);
    failure_ = call_.Authorize();
    Advance();
  }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    reading_ = false;
    client_done_ = !ok;
    if (!ok || !failure_.ok()) return Advance();

    const Call call("ModelInfer", context_, server_);
    const auto inference =
        std::make_shared<Inference>(server_, call, call.deadline(), /*may_stream=*/true);
    const grpc::ByteBuffer request = incoming_;
    const uint64_t number = ++requests_;
    open_[number] = inference;
    Advance();
    lock.unlock();
    inference->Start(request, [self = shared_from_this(), call, number](Inference::Reply reply) {
      // Not Call::End, which would add to the stream's trailers.
      if (reply.last) call.CallRecord::End(reply.status, reply.summary);
      self->Post(number, std::move(reply));
    });
  }

  void OnWriteDone(bool ok) override {
    watch_->ClientMoved();
    if (!ok) OnCancel();
    std::unique_lock lock(mutex_);
    writing_ = false;
    Retire(lock);
  }

  void OnCancel() override {
    const Status reason = call_.Abandoned();
    std::unique_lock lock(mutex_);
    failure_.Update(reason);
    const auto open = open_;
    Advance();
    lock.unlock();
    for (const auto& [number, inference] : open) inference->Cancel(reason);
  }

  void OnDone() override {
    watch_.reset();
    const auto last_use = std::move(self_);
  }

 private:
  struct Outgoing {
    uint64_t request;
    bool last;
    grpc::ByteBuffer bytes;
  };

  void Post(uint64_t request, Inference::Reply reply) {
    inference::ModelStreamInferResponse message;
    if (!reply.status.ok()) {
      message.set_error_message(fmt::format("{}: {}", absl::StatusCodeToString(reply.status.code()),
                                            Excerpt(Message(reply.status), 1024)));
    }
    (*reply.response.mutable_parameters())["triton_final_response"].set_bool_param(reply.last);
    *message.mutable_infer_response() = std::move(reply.response);
    Outgoing outgoing{request, reply.last};
    const Status serialized = SerializeMessage(message, outgoing.bytes);
    if (!serialized.ok()) context_.TryCancel();

    const std::lock_guard lock(mutex_);
    outbox_.push_back(std::move(outgoing));
    Advance();
  }

  // Drops the reply that was written, and lets its request go on.
  void Retire(std::unique_lock<std::mutex>& lock) {
    const std::shared_ptr<Inference> inference = open_[outbox_.front().request];
    const bool last = outbox_.front().last;
    if (last) open_.erase(outbox_.front().request);
    outbox_.pop_front();
    Advance();
    lock.unlock();
    if (!last) inference->Continue();
  }

  // Starts whatever can start. After a failure the writes fail at once, which empties the outbox.
  void Advance() {
    if (finished_) return;
    const bool wants_more = failure_.ok() && !client_done_;
    if (!outbox_.empty() && !std::exchange(writing_, true)) {
      watch_->AwaitClient();
      StartWrite(&outbox_.front().bytes);
    }
    if (wants_more && open_.size() < kMaxOpenRequests && !std::exchange(reading_, true)) {
      StartRead(&incoming_);
    }
    if (!wants_more && open_.empty()) {
      finished_ = true;
      Finish(call_.End(failure_));
    }
  }

  grpc::CallbackServerContext& context_;
  const ServiceContext server_;
  const Call call_;
  std::shared_ptr<InferStream> self_;  // gRPC's share
  std::unique_ptr<StallWatch> watch_ = std::make_unique<StallWatch>(context_);

  std::mutex mutex_;
  grpc::ByteBuffer incoming_;
  std::deque<Outgoing> outbox_;  // the first is being written
  std::map<uint64_t, std::shared_ptr<Inference>> open_;
  uint64_t requests_ = 0;
  Status failure_;
  bool reading_ = false;
  bool writing_ = false;
  bool client_done_ = false;
  bool finished_ = false;
};

}  // namespace

BidiReactor* ServeInferStream(grpc::CallbackServerContext& context, const ServiceContext& server) {
  const auto stream = std::make_shared<InferStream>(context, server);
  stream->Start();
  return stream.get();
}

}  // namespace ropewalk::kserve
