#include "server/core/dispatcher.h"

#include <algorithm>
#include <utility>

namespace ropewalk {
namespace {

constexpr size_t kLeastRequestBytes = size_t{16} << 10;

}  // namespace

Status Dispatcher::Run(size_t request_bytes, Task task) {
  Lane& lane = request_bytes > kLargeRequestBytes ? large_ : small_;
  const size_t cost = std::max(request_bytes, kLeastRequestBytes);
  if (lane.waiting_bytes.fetch_add(cost) + cost > kMaxWaitingBytes) {
    lane.waiting_bytes -= cost;
    return ResourceExhausted("{} MiB of requests are waiting to be tokenized; try again later",
                             kMaxWaitingBytes >> 20);
  }
  lane.pool.Post([&lane, cost, task = std::move(task)] {
    task();
    lane.waiting_bytes -= cost;
  });
  return OkStatus();
}

std::shared_ptr<EventStream> Dispatcher::Generate(size_t request_bytes, RequestParser parse) {
  std::shared_ptr<EventStream> generation = Open();
  Status queued = Run(request_bytes, [this, generation, parse = std::move(parse)] {
    if (generation->cancelled()) return;
    if (Status status = Start(*generation, parse); !status.ok()) {
      generation->Cancel(std::move(status));
    }
  });
  if (!queued.ok()) generation->Cancel(std::move(queued));
  return generation;
}

size_t Dispatcher::Drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  drained_.wait_for(lock, timeout, [this] { return open_.empty(); });
  for (EventStream* generation : open_) {
    generation->Cancel(Unavailable("the server shut down before the answer was complete"));
  }
  return open_.size();
}

std::shared_ptr<EventStream> Dispatcher::Open() {
  std::shared_ptr<EventStream> generation(new EventStream(output_, metrics_), [this](auto* closed) {
    const std::unique_ptr<EventStream> deleted_after_unlocking(closed);
    const std::lock_guard lock(mutex_);
    open_.erase(closed);
    if (open_.empty()) drained_.notify_all();
  });
  const std::lock_guard lock(mutex_);
  open_.insert(generation.get());
  return generation;
}

Status Dispatcher::Start(EventStream& generation, const RequestParser& parse) {
  RW_ASSIGN_OR_RETURN(const GenerationRequest request, parse());
  RW_ASSIGN_OR_RETURN(ModelHandle model, models_.Find(request.model));
  return generation.Start(std::move(model), request);
}

}  // namespace ropewalk
