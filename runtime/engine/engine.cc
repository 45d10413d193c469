// The step loop: take requests in, schedule, run the model, sample, and hand the output over.
#include "runtime/engine/engine.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/retry_hint.h"
#include "base/trace.h"
#include "runtime/engine/generation.h"
#include "runtime/engine/loader.h"
#include "runtime/engine/mailbox.h"
#include "runtime/engine/scheduler.h"
#include "runtime/engine/speculator.h"
#include "runtime/engine/stepper.h"
#include "runtime/engine/validate.h"

namespace ropewalk::engine {
namespace {

constexpr std::chrono::seconds kRetryAfter(1);
constexpr int64_t kMaxTokensWaitingForEncoder = int64_t{4} << 20;

class BatchingEngine final : public Engine {
 public:
  BatchingEngine(LoadedModel model, EngineObserver* observer)
      : model_(std::move(model)),
        observer_(observer != nullptr ? *observer : no_observer_),
        max_sequences_(std::min(options_.max_sequences, options_.max_batch_tokens)),
        cache_(*model_.cache),
        scheduler_(cache_, options_.max_batch_tokens, max_sequences_),
        pacer_(options_.stream_step_ms),
        speculator_(model_, open_, observer_),
        stepper_(*model_.runner, open_, *doorbell_),
        overlaps_(options_.overlap_steps.value_or(model_.backend->device().is_gpu())),
        pooling_calls_(
            options_.max_batch_tokens, max_sequences_,
            {std::bind_front(&BatchingEngine::OpenInput, this),
             [this](const PoolingCall& call) { Leave(call.request.tenant, call.tokens); }}),
        // An encoder's calls leave the queue as they start.
        queue_shares_(info().encoder ? QueueShares(0, std::max(options_.max_queue, 1),
                                                   kMaxTokensWaitingForEncoder)
                                     : QueueShares(max_sequences_, options_.max_queue)),
        stats_{.kv_pages = info().encoder ? 0 : cache_.pool().size()},
        thread_([this] { Run(); }) {}

  ~BatchingEngine() override {
    Close(Unavailable("the model is shutting down"));
    doorbell_->Ring();
    thread_.join();
  }

  StatusOr<std::shared_ptr<RequestHandle>> Submit(EngineRequest request,
                                                  std::function<void()> on_output) override {
    RW_RETURN_IF_ERROR(ValidateRequest(request, info()));
    auto mailbox = std::make_shared<Mailbox>(doorbell_);
    RW_ASSIGN_OR_RETURN(
        std::unique_ptr<Generation> generation,
        Generation::Make(std::move(request), info(), observer_, mailbox, std::move(on_output)));
    {
      const std::lock_guard lock(mutex_);
      RW_RETURN_IF_ERROR(closed_);
      RW_RETURN_IF_ERROR(WithRetryHint(queue_shares_.Enter(generation->tenant), kRetryAfter));
      generation->holds_place = true;
      ++stats_.waiting;
      arrivals_.push_back(std::move(generation));
    }
    doorbell_->Ring();
    return mailbox;
  }

  Status Pool(PoolingRequest request, OnPooled done) override {
    RW_RETURN_IF_ERROR(ValidateRequest(request, info()));
    PoolingCall call = {std::move(request), std::move(done)};
    call.results.resize(call.request.inputs.size());
    for (const PoolingInput& input : call.request.inputs) call.tokens += std::ssize(input.tokens);
    const std::lock_guard lock(mutex_);
    RW_RETURN_IF_ERROR(closed_);
    RW_RETURN_IF_ERROR(
        WithRetryHint(queue_shares_.Enter(call.request.tenant, call.tokens), kRetryAfter));
    stats_.waiting += static_cast<int>(call.results.size());
    arriving_calls_.push_back(std::move(call));
    doorbell_->Ring();
    return OkStatus();
  }

  const EngineInfo& info() const override { return model_.info; }

  EngineStats stats() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  StatusOr<Matrix> FindWeight(std::string_view name) const override {
    const std::map<std::string, Matrix>& matrices = model_.runner->weights().matrices;
    const auto found = matrices.find(std::string(name));
    return found != matrices.end() ? found->second : Engine::FindWeight(name);
  }

 private:
  void Run() {
    pthread_setname_np(pthread_self(), "rw-engine");
    Status device;
    Status closed;
    while ((closed = TakeArrivals()).ok()) {
      pooling_calls_.Update(closed);
      const Clock::time_point now = Clock::now();
      for (const auto& [id, generation] : open_) generation->Poll(now);
      Settle();
      StepPlan& plan = scheduler_.Plan(pacer_.rows());
      for (const Sequence* sequence : plan.preempted) {
        speculator_.Remove(*open_.at(sequence->id));
        observer_.OnPreemption();
      }
      UpdateStats();
      if (plan.chunks.empty() && !ahead_) {
        doorbell_->WaitUntil(NextDeadline());
        continue;
      }
      device = plan.chunks.empty() ? LandAhead() : RunStep(plan);
      if (!device.ok()) Close(DeviceLost(info().device, device));
      Settle();
    }
    device.Update(LandAhead());
    for (const auto& [id, generation] : open_) generation->Fail(closed);
    Settle();
    pooling_calls_.Update(closed);
    if (device.ok()) cache_.SaveForRestart();
    if (!device.ok() && options_.on_device_failure) options_.on_device_failure(closed);
  }

  void Close(const Status& reason) {
    const std::lock_guard lock(mutex_);
    closed_.Update(reason);
  }

  // Returns why the engine takes no more, if it does not.
  Status TakeArrivals() {
    const std::lock_guard lock(mutex_);
    for (auto& generation : std::exchange(arrivals_, {})) Open(std::move(generation));
    for (auto& call : std::exchange(arriving_calls_, {})) pooling_calls_.Add(std::move(call));
    return closed_;
  }

  void Open(std::unique_ptr<Generation> generation) {
    scheduler_.Add(*generation);
    const SequenceId id = generation->id = next_id_++;
    open_.emplace(id, std::move(generation));
  }

  std::shared_ptr<RequestHandle> OpenInput(EngineRequest request) {
    auto mailbox = std::make_shared<Mailbox>(doorbell_);
    // Only a constraint could make this fail.
    Open(*Generation::Make(std::move(request), info(), observer_, mailbox, {}));
    return mailbox;
  }

  void Leave(const std::string& tenant, int64_t tokens) {
    const std::lock_guard lock(mutex_);
    queue_shares_.Leave(tenant, tokens);
  }

  // A reader that hears of its request's end finds the pages and the place in the queue free.
  void Settle() {
    for (const auto& [id, generation] : open_) {
      if (!generation->ended()) continue;
      if (generation->poisoned()) cache_.Forget(*generation);
      scheduler_.Remove(*generation);
      speculator_.Remove(*generation);
      if (generation->holds_place) Leave(generation->tenant, 0);
    }
    UpdateStats();
    for (const auto& [id, generation] : open_) generation->Publish();
    std::erase_if(open_, [](const auto& entry) { return entry.second->ended(); });
  }

  void UpdateStats() {
    ReportCacheEvents();
    const std::lock_guard lock(mutex_);
    stats_.running = scheduler_.running();
    size_t arriving = arrivals_.size();
    for (const PoolingCall& call : arriving_calls_) arriving += call.results.size();
    stats_.waiting = scheduler_.waiting() + pooling_calls_.unopened() + static_cast<int>(arriving);
    stats_.kv_pages_used = info().encoder ? 0 : cache_.pool().used();
    stats_.kv_pages_cached = cache_.pool().cached();
    stats_.draft_pages_used = speculator_.draft_pages_used();
    stats_.overlapped_steps = overlapped_steps_;
    stats_.graphs = model_.backend->graph_counts();
    if (model_.spill_memory != nullptr) stats_.spill_memory_bytes = model_.spill_memory->bytes();
    if (model_.spill_folder != nullptr) stats_.spill_folder_bytes = model_.spill_folder->bytes();
  }

  Clock::time_point NextDeadline() const {
    Clock::time_point next = Clock::time_point::max();
    for (const auto& [id, generation] : open_) next = std::min(next, generation->deadline());
    return next;
  }

  Status RunStep(StepPlan& plan) {
    const TraceSpan span("Step");
    const Clock::time_point start = Clock::now();
    for (const auto& chunk : plan.chunks) open_.at(chunk.sequence->id)->NoteScheduled(start);
    RW_RETURN_IF_ERROR(speculator_.Propose(plan, scheduler_, pacer_.rows()));
    scheduler_.FinishPlan();
    Flight flight = stepper_.Start(plan);
    overlapped_steps_ += ahead_ ? 1 : 0;
    RW_RETURN_IF_ERROR(LandAhead());
    if (overlaps_ && !speculator_.WantsResults(plan) && stepper_.RunAhead(plan, flight)) {
      // The device runs steps in order, so whatever reads these pages next finds them written.
      Advance(plan);
      ahead_ = std::move(flight);
      return OkStatus();
    }
    RW_RETURN_IF_ERROR(Land(flight));
    RW_RETURN_IF_ERROR(speculator_.Follow(plan, std::move(flight.batch)));
    Advance(plan);
    Observe(start, plan.chunks.size(), plan.rows());
    return OkStatus();
  }

  Status Land(const Flight& flight) {
    RW_RETURN_IF_ERROR(stepper_.Land(flight));
    const std::chrono::duration<double> taken =
        Clock::now() - std::max(flight.start, last_landing_);
    const bool decodes = std::ssize(flight.results) == flight.batch.rows();
    speculator_.costs().Observe(decodes ? static_cast<int>(flight.outputs.size()) : 0,
                                flight.batch.rows(), taken.count());
    return OkStatus();
  }

  Status LandAhead() {
    const std::optional<Flight> flight = std::exchange(ahead_, std::nullopt);
    if (!flight) return OkStatus();
    RW_RETURN_IF_ERROR(Land(*flight));
    Observe(flight->start, flight->outputs.size(), flight->batch.rows());
    return OkStatus();
  }

  void Advance(const StepPlan& plan) {
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      speculator_.Review(chunk);
      // Drafts that missed were computed in vain, and the newest token is never done.
      cache_.Advance(*chunk.sequence, std::min(chunk.end(), chunk.sequence->size() - 1));
    }
  }

  // Time spent behind another step is not this one's.
  void Observe(Clock::time_point start, size_t sequences, int rows) {
    start = std::max(start, std::exchange(last_landing_, Clock::now()));
    const double seconds = std::chrono::duration<double>(last_landing_ - start).count();
    pacer_.Observe(rows, seconds);
    observer_.OnStep(static_cast<int>(sequences), rows, seconds);
  }

  void ReportCacheEvents() {
    const kv::KvEvents events = cache_.TakeEvents();
    if (events.evicted > 0) observer_.OnPagesEvicted(events.evicted);
    if (events.spilled > 0) observer_.OnPagesSpilled(events.spilled);
    if (events.restored > 0) observer_.OnPagesRestored(events.restored);
  }

  LoadedModel model_;
  const EngineOptions& options_ = model_.options;
  EngineObserver no_observer_;
  EngineObserver& observer_;
  const int max_sequences_;
  const std::shared_ptr<Doorbell> doorbell_ = model_.doorbell;

  // For the engine's thread alone.
  Generations open_;
  SequenceId next_id_ = 0;
  kv::KvCache& cache_;
  Scheduler scheduler_;
  Pacer pacer_;
  Speculator speculator_;
  Stepper stepper_;
  const bool overlaps_;
  std::optional<Flight> ahead_;  // the scheduler does not wait for its results
  int64_t overlapped_steps_ = 0;
  Clock::time_point last_landing_;
  PoolingCalls pooling_calls_;

  mutable std::mutex mutex_;  // guards the next five
  QueueShares queue_shares_;
  std::vector<std::unique_ptr<Generation>> arrivals_;
  std::vector<PoolingCall> arriving_calls_;
  EngineStats stats_;
  Status closed_;

  std::thread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Engine>> Engine::Load(const formats::Checkpoint& checkpoint,
                                               const EngineOptions& options,
                                               EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(LoadedModel model, LoadOnDevice(checkpoint, options));
  return std::make_unique<BatchingEngine>(std::move(model), observer);
}

}  // namespace ropewalk::engine
