#include "runtime/encoder/encoder.h"

#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "base/retry_hint.h"
#include "base/trace.h"
#include "runtime/encoder/bert_runner.h"

namespace ropewalk {
namespace {

struct Job {
  EncoderRequest request;
  std::function<void(StatusOr<Vectors>)> done;
  int64_t tokens = 0;
  Clock::time_point submitted = Clock::now();
  Vectors results;
  size_t next = 0;  // the first input that no batch has taken

  bool cancelled() const { return request.cancelled && *request.cancelled; }
  bool taken() const { return next == request.inputs.size(); }
};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Status CheckFinite(const Vectors& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!std::ranges::all_of(results[i], [](float value) { return std::isfinite(value); })) {
      return Internal("the model's output for input {} is not finite", i);
    }
  }
  return OkStatus();
}

class BatchingEncoder final : public Encoder {
 public:
  BatchingEncoder(std::unique_ptr<BertRunner> runner, const EngineOptions& options,
                  EngineObserver* observer)
      : runner_(std::move(runner)),
        max_requests_(options.max_queue),
        on_device_failure_(options.on_device_failure),
        observer_(observer),
        thread_([this] { Loop(); }) {}

  ~BatchingEncoder() override {
    Stop(Unavailable("the model was unloaded"));
    thread_.join();
  }

  Status Submit(EncoderRequest request, std::function<void(StatusOr<Vectors>)> done) override {
    RW_ASSIGN_OR_RETURN(const int64_t tokens, Check(request));
    Job job{std::move(request), std::move(done), tokens};
    job.results.resize(job.request.inputs.size());
    const std::lock_guard lock(mutex_);
    RW_RETURN_IF_ERROR(stopped_);
    auto tenant = std::ranges::find(turns_, job.request.tenant, &Tenant::name);
    // A tenant may hold as much as is left, so others always find room.
    const bool shares = tenant != turns_.end() && !tenant->name.empty();
    if (requests_ + (shares ? std::ssize(tenant->jobs) : 0) >= std::max(max_requests_, 1) ||
        (requests_ > 0 && tokens_ + (shares ? tenant->tokens : 0) + tokens > kMaxWaitingTokens)) {
      return WithRetryHint(
          ResourceExhausted("{} requests with {} tokens are waiting; try again later", requests_,
                            tokens_),
          std::chrono::seconds(1));
    }
    if (tenant == turns_.end()) tenant = turns_.insert(turns_.end(), {job.request.tenant});
    Count(*tenant, job, 1);
    tenant->jobs.push_back(std::move(job));
    changed_.notify_one();
    return OkStatus();
  }

  const EngineInfo& info() const override { return runner_->info(); }

  EngineStats stats() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  struct Tenant {
    std::string name;
    std::list<Job> jobs;  // the first has the next turn
    int64_t tokens = 0;
  };

  // Returns the number of tokens.
  StatusOr<int64_t> Check(const EncoderRequest& request) const {
    if (request.inputs.empty()) return InvalidArgument("the request has no input");
    if ((request.output == EncoderOutput::kScore) !=
        (info().embedding->output == EncoderOutput::kScore)) {
      return FailedPrecondition("a cross-encoder gives scores, and any other encoder vectors");
    }
    int64_t total = 0;
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      const std::vector<TokenId>& tokens = request.inputs[i].tokens;
      if (tokens.empty() || std::ssize(tokens) > info().max_context) {
        return InvalidArgument("input {} has {} tokens, but must have from 1 to {}", i,
                               tokens.size(), info().max_context);
      }
      for (const TokenId id : tokens) {
        if (id >= 0 && id < info().vocab_size) continue;
        return InvalidArgument("input {} has the token {}, but ids go from 0 to {}", i, id,
                               info().vocab_size - 1);
      }
      total += std::ssize(tokens);
    }
    return total;
  }

  // With a `sign` of 1 for a job that comes, and -1 for one that goes.
  void Count(Tenant& tenant, const Job& job, int sign) {
    requests_ += sign;
    tokens_ += sign * job.tokens;
    tenant.tokens += sign * job.tokens;
    stats_.waiting += sign * static_cast<int>(job.request.inputs.size() - job.next);
  }

  // Moves the jobs that pass `ends` from the queue to `ended`.
  void Remove(const std::function<bool(const Job&)>& ends, std::list<Job>& ended) {
    for (Tenant& tenant : turns_) {
      for (auto job = tenant.jobs.begin(); job != tenant.jobs.end();) {
        const auto current = job++;
        if (!ends(*current)) continue;
        Count(tenant, *current, -1);
        ended.splice(ended.end(), tenant.jobs, current);
      }
    }
    turns_.remove_if([](const Tenant& tenant) { return tenant.jobs.empty(); });
  }

  // Takes one input in each turn, until the one whose turn it is does not fit. Jobs that have no
  // more inputs go to `finishing`. Returns the number of tokens.
  int FillBatch(std::list<Job>& finishing) {
    batch_.clear();
    int rows = 0;
    while (!turns_.empty() && std::ssize(batch_) < runner_->max_batch_inputs()) {
      Tenant& tenant = turns_.front();
      Job& job = tenant.jobs.front();
      const EncoderInput& input = job.request.inputs[job.next];
      if (rows + std::ssize(input.tokens) > runner_->max_batch_tokens()) break;
      if (job.next == 0 && observer_) observer_->OnFirstScheduled(SecondsSince(job.submitted));
      rows += static_cast<int>(input.tokens.size());
      batch_.push_back({&input, job.request.output, &job.results[job.next++]});
      --stats_.waiting;
      if (job.taken()) Count(tenant, job, -1);
      std::list<Job>& to = job.taken() ? finishing : tenant.jobs;
      to.splice(to.end(), tenant.jobs, tenant.jobs.begin());
      if (tenant.jobs.empty()) {
        turns_.pop_front();
      } else {
        turns_.splice(turns_.end(), turns_, turns_.begin());
      }
    }
    stats_.running = static_cast<int>(batch_.size());
    return rows;
  }

  Status RunBatch(int rows) {
    const TraceSpan span("Encode");
    const Clock::time_point start = Clock::now();
    if (const Status ran = runner_->Run(batch_); !ran.ok()) return DeviceLost(info().device, ran);
    if (observer_) observer_->OnStep(static_cast<int>(batch_.size()), rows, SecondsSince(start));
    return OkStatus();
  }

  void Loop() {
    pthread_setname_np(pthread_self(), "rw-encoder");
    for (Status stopped; stopped.ok();) {
      std::list<Job> dropped;
      std::list<Job> finishing;
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !turns_.empty() || !stopped_.ok(); });
      stopped = stopped_;
      Remove([&](const Job& job) { return !stopped.ok() || job.cancelled(); }, dropped);
      const int rows = FillBatch(finishing);
      lock.unlock();

      for (Job& job : dropped) job.done(stopped.ok() ? Cancelled("cancelled") : stopped);
      const Status ran = rows > 0 ? RunBatch(rows) : OkStatus();
      lock.lock();
      stats_.running = 0;
      lock.unlock();
      if (!ran.ok()) Stop(ran);
      for (Job& job : finishing) {
        const Status status = ran.ok() ? CheckFinite(job.results) : ran;
        job.done(status.ok() ? StatusOr<Vectors>(std::move(job.results)) : status);
      }
      if (!ran.ok() && on_device_failure_) on_device_failure_(ran);
    }
  }

  void Stop(const Status& reason) {
    const std::lock_guard lock(mutex_);
    stopped_.Update(reason);
    changed_.notify_one();
  }

  const std::unique_ptr<BertRunner> runner_;
  const int max_requests_;
  const std::function<void(const Status&)> on_device_failure_;
  EngineObserver* const observer_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Tenant> turns_;  // those with jobs; the first has the next turn
  int64_t requests_ = 0;
  int64_t tokens_ = 0;
  EngineStats stats_;
  Status stopped_;

  std::vector<BatchItem> batch_;  // the thread's own
  std::thread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Encoder>> Encoder::Load(const Checkpoint& checkpoint,
                                                 const EngineOptions& options,
                                                 EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(std::unique_ptr<BertRunner> runner, BertRunner::Load(checkpoint, options));
  return std::make_unique<BatchingEncoder>(std::move(runner), options, observer);
}

}  // namespace ropewalk
