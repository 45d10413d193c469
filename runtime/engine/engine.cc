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
#include "runtime/engine/pacer.h"
#include "runtime/engine/queue_shares.h"
#include "runtime/engine/scheduler.h"
#include "runtime/engine/speculator.h"
#include "runtime/engine/stepper.h"
#include "runtime/engine/validate.h"

namespace ropewalk {
namespace {

constexpr std::chrono::seconds kRetryAfter(1);

class BatchingEngine final : public Engine {
 public:
  BatchingEngine(LoadedModel model, const EngineOptions& options, EngineObserver* observer)
      : model_(std::move(model)),
        observer_(observer != nullptr ? *observer : no_observer_),
        max_sequences_(std::min(options.max_sequences, options.max_batch_tokens)),
        on_device_failure_(options.on_device_failure),
        cache_(*model_.cache),
        scheduler_(cache_, options.max_batch_tokens, max_sequences_),
        pacer_(options.stream_step_ms),
        speculator_(model_, options, observer_),
        stepper_(*model_.runner, *doorbell_),
        queue_shares_(max_sequences_, options.max_queue),
        stats_{.kv_pages = cache_.pool().size()},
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
      ++stats_.waiting;
      arrivals_.push_back(std::move(generation));
    }
    doorbell_->Ring();
    return mailbox;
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
      const Clock::time_point now = Clock::now();
      for (const auto& generation : open_) generation->Poll(now);
      Settle();
      StepPlan& plan = scheduler_.Plan(pacer_.rows());
      for (const Sequence* sequence : plan.preempted) {
        speculator_.Remove(static_cast<const Generation&>(*sequence));
        observer_.OnPreemption();
      }
      UpdateStats();
      if (plan.chunks.empty()) {
        doorbell_->WaitUntil(NextDeadline());
        continue;
      }
      device = RunStep(plan);
      if (!device.ok()) Close(DeviceLost(info().device, device));
      Settle();
    }
    for (const auto& generation : open_) generation->Fail(closed);
    Settle();
    if (device.ok()) cache_.SaveForRestart();
    if (!device.ok() && on_device_failure_) on_device_failure_(closed);
  }

  void Close(const Status& reason) {
    const std::lock_guard lock(mutex_);
    closed_.Update(reason);
  }

  // Returns why the engine takes no more, if it does not.
  Status TakeArrivals() {
    const std::lock_guard lock(mutex_);
    for (auto& generation : arrivals_) {
      scheduler_.Add(*generation);
      open_.push_back(std::move(generation));
    }
    arrivals_.clear();
    return closed_;
  }

  // A reader that hears of its request's end finds the pages and the place in the queue free.
  void Settle() {
    for (const auto& generation : open_) {
      if (!generation->ended()) continue;
      scheduler_.Remove(*generation);
      speculator_.Remove(*generation);
      const std::lock_guard lock(mutex_);
      queue_shares_.Leave(generation->tenant);
    }
    UpdateStats();
    for (const auto& generation : open_) generation->Publish();
    std::erase_if(open_, [](const auto& generation) { return generation->ended(); });
  }

  void UpdateStats() {
    ReportCacheEvents();
    const std::lock_guard lock(mutex_);
    stats_.running = scheduler_.running();
    stats_.waiting = scheduler_.waiting() + static_cast<int>(arrivals_.size());
    stats_.kv_pages_used = cache_.pool().used();
    stats_.kv_pages_cached = cache_.pool().cached();
    stats_.draft_pages_used = speculator_.draft_pages_used();
    stats_.graphs = model_.backend->graph_counts();
    if (const Spill* spill = cache_.spill()) {
      stats_.spill_memory_bytes = spill->memory_bytes();
      stats_.spill_folder_bytes = spill->folder_bytes();
    }
  }

  Clock::time_point NextDeadline() const {
    Clock::time_point next = Clock::time_point::max();
    for (const auto& generation : open_) next = std::min(next, generation->deadline());
    return next;
  }

  Status RunStep(StepPlan& plan) {
    const TraceSpan span("Step");
    const Clock::time_point start = Clock::now();
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      static_cast<Generation*>(chunk.sequence)->NoteScheduled(start);
    }
    RW_RETURN_IF_ERROR(speculator_.Propose(plan, scheduler_));
    scheduler_.FinishPlan();
    RW_RETURN_IF_ERROR(stepper_.Run(plan));
    RW_RETURN_IF_ERROR(speculator_.Follow(plan));
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      auto& generation = static_cast<Generation&>(*chunk.sequence);
      speculator_.Review(chunk);
      // Drafts that missed were computed in vain, and the newest token is never done.
      cache_.Advance(generation, std::min(chunk.end(), generation.size() - 1));
      if (generation.poisoned()) cache_.Forget(generation);
    }
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    pacer_.Observe(plan.rows(), seconds);
    observer_.OnStep(static_cast<int>(plan.chunks.size()), plan.rows(), seconds);
    return OkStatus();
  }

  void ReportCacheEvents() {
    const KvEvents events = cache_.TakeEvents();
    if (events.evicted > 0) observer_.OnPagesEvicted(events.evicted);
    if (events.spilled > 0) observer_.OnPagesSpilled(events.spilled);
    if (events.restored > 0) observer_.OnPagesRestored(events.restored);
  }

  LoadedModel model_;
  EngineObserver no_observer_;
  EngineObserver& observer_;
  const int max_sequences_;
  const std::function<void(const Status&)> on_device_failure_;
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();

  // For the engine's thread alone.
  KvCache& cache_;
  Scheduler scheduler_;
  Pacer pacer_;
  Speculator speculator_;
  Stepper stepper_;
  std::vector<std::unique_ptr<Generation>> open_;

  mutable std::mutex mutex_;  // guards the next four
  QueueShares queue_shares_;
  std::vector<std::unique_ptr<Generation>> arrivals_;
  EngineStats stats_;
  Status closed_;

  std::thread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Engine>> Engine::Load(const Checkpoint& checkpoint,
                                               const EngineOptions& options,
                                               EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(LoadedModel model, LoadOnDevice(checkpoint, options));
  return std::make_unique<BatchingEngine>(std::move(model), options, observer);
}

}  // namespace ropewalk
