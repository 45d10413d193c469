#include "server/embedding/pooled_requests.h"

#include <utility>

namespace ropewalk {
namespace {

constexpr size_t kMaxOpenInputs = 32;

}  // namespace

PooledRequests::PooledRequests(Engine& engine, EncoderRequest work, Done done)
    : engine_(engine),
      work_(std::move(work)),
      done_(std::move(done)),
      results_(work_.inputs.size()) {}

void PooledRequests::Start() {
  std::unique_lock lock(mutex_);
  if (!done_) return;
  const Status status = SubmitMore();
  if (status.ok()) return;
  const Done done = Stop();
  lock.unlock();
  done(status);
}

void PooledRequests::Cancel() {
  Done dropped_after_unlocking;
  const std::lock_guard lock(mutex_);
  dropped_after_unlocking = Stop();
}

void PooledRequests::OnOutput(size_t index) {
  std::unique_lock lock(mutex_);
  if (!done_ || !handles_[index]) return;
  EngineOutput output = handles_[index]->Read();
  if (!output.end) return;
  handles_[index] = nullptr;
  results_[index] = std::move(output.embedding);
  ++finished_;
  const Status status = output.end->ok() ? SubmitMore() : output.end->status();
  if (status.ok() && finished_ < results_.size()) return;
  const Done done = Stop();
  lock.unlock();
  done(status.ok() ? StatusOr<Vectors>(std::move(results_)) : status);
}

Status PooledRequests::SubmitMore() {
  while (handles_.size() < results_.size() && handles_.size() - finished_ < kMaxOpenInputs) {
    const size_t index = handles_.size();
    EngineRequest request;
    request.prompt = work_.inputs[index].tokens;
    request.tenant = work_.tenant;
    request.pooling = work_.output == EncoderOutput::kMean ? Pooling::kMean : Pooling::kLastToken;
    auto handle = engine_.Submit(std::move(request),
                                 [self = shared_from_this(), index] { self->OnOutput(index); });
    // With a full queue, the rest wait for one of our own inputs to leave it.
    if (absl::IsResourceExhausted(handle.status()) && index > finished_) break;
    if (absl::IsInvalidArgument(handle.status())) {
      return WithContext(handle.status(), fmt::format("input {}", index));
    }
    RW_RETURN_IF_ERROR(handle.status());
    handles_.push_back(*std::move(handle));
  }
  return OkStatus();
}

PooledRequests::Done PooledRequests::Stop() {
  for (const auto& handle : std::exchange(handles_, {})) {
    if (handle) handle->Cancel();
  }
  return std::exchange(done_, nullptr);
}

}  // namespace ropewalk
