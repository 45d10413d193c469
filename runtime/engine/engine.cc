// The step loop: take requests in, schedule, run the model, sample, and hand the output over.
#include "runtime/engine/engine.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/trace.h"
#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/validate.h"

namespace ropewalk {
namespace {

class BatchingEngine final : public Engine {
 public:
  BatchingEngine(std::unique_ptr<ModelRunner> runner, const EngineOptions& options,
                 EngineObserver* observer)
      : runner_(std::move(runner)),
        observer_(observer != nullptr ? *observer : no_observer_),
        max_sequences_(std::min(options.max_sequences, options.max_batch_tokens)),
        max_queue_(options.max_queue),
        on_device_failure_(options.on_device_failure),
        scheduler_(runner_->MakePagePool(), options.max_batch_tokens, max_sequences_),
        stats_{.kv_pages = scheduler_.pool().size()},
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
    auto generation = std::make_unique<Generation>(std::move(request), info(), observer_, mailbox,
                                                   std::move(on_output));
    {
      const std::lock_guard lock(mutex_);
      RW_RETURN_IF_ERROR(closed_);
      if (stats_.running + stats_.waiting >= max_sequences_ + max_queue_) {
        return ResourceExhausted(
            "the queue is full, with {} requests waiting; retry later or raise "
            "--max-queue",
            stats_.waiting);
      }
      ++stats_.waiting;
      arrivals_.push_back(std::move(generation));
    }
    doorbell_->Ring();
    return mailbox;
  }

  const EngineInfo& info() const override { return runner_->info(); }

  EngineStats stats() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  // A row of logits that a request asked for.
  struct Wanted {
    Generation* generation;
    int index;
  };

  void Run() {
    pthread_setname_np(pthread_self(), "rw-engine");
    Status device;
    Status closed;
    while ((closed = TakeArrivals()).ok()) {
      const Clock::time_point now = Clock::now();
      for (const auto& generation : open_) generation->Poll(now);
      Settle();
      const StepPlan& plan = scheduler_.Plan();
      for (int i = 0; i < plan.preemptions; ++i) observer_.OnPreemption();
      UpdateStats();
      if (plan.chunks.empty()) {
        doorbell_->WaitUntil(NextDeadline());
        continue;
      }
      device = RunStep(plan);
      // Unavailable, because another replica can resume the requests.
      if (!device.ok()) Close(Unavailable("{} failed: {}", info().device, Message(device)));
      Settle();
    }
    for (const auto& generation : open_) generation->Fail(closed);
    Settle();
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
      if (generation->ended()) scheduler_.Remove(*generation);
    }
    UpdateStats();
    for (const auto& generation : open_) generation->Publish();
    std::erase_if(open_, [](const auto& generation) { return generation->ended(); });
  }

  void UpdateStats() {
    const std::lock_guard lock(mutex_);
    stats_.running = scheduler_.running();
    stats_.waiting = scheduler_.waiting() + static_cast<int>(arrivals_.size());
    stats_.kv_pages_used = scheduler_.pool().size() - scheduler_.pool().free_pages();
  }

  Clock::time_point NextDeadline() const {
    Clock::time_point next = Clock::time_point::max();
    for (const auto& generation : open_) next = std::min(next, generation->deadline());
    return next;
  }

  Status RunStep(const StepPlan& plan) {
    const TraceSpan span("Step");
    const Clock::time_point start = Clock::now();
    const int rows = ListWantedLogits(plan, start);
    Sample(runner_->Forward(plan, output_rows_));
    RW_RETURN_IF_ERROR(runner_->backend().EndStep());

    const Clock::time_point end = Clock::now();
    for (const auto& [sequence, tokens] : plan.chunks) sequence->num_computed += tokens;
    for (size_t i = 0; i < wanted_.size(); ++i) {
      wanted_[i].generation->Accept(wanted_[i].index, results_[i], end);
    }
    observer_.OnStep(static_cast<int>(plan.chunks.size()), rows,
                     std::chrono::duration<double>(end - start).count());
    return OkStatus();
  }

  // Returns the number of rows in the batch.
  int ListWantedLogits(const StepPlan& plan, Clock::time_point now) {
    wanted_.clear();
    output_rows_.clear();
    tasks_.clear();
    int row = 0;
    for (const auto& [sequence, tokens] : plan.chunks) {
      auto& generation = static_cast<Generation&>(*sequence);
      generation.NoteScheduled(now);
      const int first = generation.num_computed;
      for (int index = first; index < first + tokens; ++index, ++row) {
        if (!generation.WantsLogits(index)) continue;
        wanted_.push_back({&generation, index});
        output_rows_.push_back(row);
        tasks_.push_back(generation.TaskAt(index));
      }
    }
    return row;
  }

  void Sample(Rows hidden) {
    results_.resize(hidden.count);
    for (int first = 0; first < hidden.count; first += runner_->logit_rows()) {
      const int count = std::min(runner_->logit_rows(), hidden.count - first);
      const Rows logits = runner_->Logits(hidden.Slice(first, count));
      const TraceSpan span("Sample");
      runner_->backend().Sample(logits, std::span(tasks_).subspan(first, count),
                                std::span(results_).subspan(first, count));
    }
  }

  std::unique_ptr<ModelRunner> runner_;
  EngineObserver no_observer_;
  EngineObserver& observer_;
  const int max_sequences_;
  const int max_queue_;
  const std::function<void(const Status&)> on_device_failure_;
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();

  // For the engine's thread alone.
  Scheduler scheduler_;
  std::vector<std::unique_ptr<Generation>> open_;
  std::vector<Wanted> wanted_;
  std::vector<int32_t> output_rows_;
  std::vector<SampleTask> tasks_;
  std::vector<SampleResult> results_;

  mutable std::mutex mutex_;  // guards the next three
  std::vector<std::unique_ptr<Generation>> arrivals_;
  EngineStats stats_;
  Status closed_;

  std::thread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Engine>> Engine::Load(const Checkpoint& checkpoint,
                                               const EngineOptions& options,
                                               EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(std::unique_ptr<ModelRunner> runner, ModelRunner::Load(checkpoint, options));
  return std::make_unique<BatchingEngine>(std::move(runner), options, observer);
}

}  // namespace ropewalk
