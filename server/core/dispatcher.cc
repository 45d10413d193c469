#include "server/core/dispatcher.h"

#include <algorithm>
#include <utility>

#include "base/retry_hint.h"
#include "server/core/limits.h"

namespace ropewalk {
namespace {

int64_t CostOf(size_t request_bytes) {
  return std::max<int64_t>(static_cast<int64_t>(request_bytes), 16 << 10);
}

}  // namespace

Status Dispatcher::Run(const Caller& caller, size_t request_bytes, Task task) {
  Lane& lane = LaneFor(request_bytes);
  const int64_t cost = CostOf(request_bytes);
  if (!lane.waiting_bytes.Take(caller.holder, cost)) {
    return WithRetryHint(
        ResourceExhausted("{} MiB of requests are waiting to be tokenized{}; try again later",
                          lane.waiting_bytes.HeldBy(caller.holder) >> 20, ShareNote(caller.holder)),
        kOverloadRetryHint);
  }
  lane.pool.Post(caller.holder, [&lane, holder = caller.holder, cost, task = std::move(task)] {
    task();
    lane.waiting_bytes.GiveBack(holder, cost);
  });
  return OkStatus();
}

void Dispatcher::WithModel(const Caller& caller, std::string_view name, size_t request_bytes,
                           const ModelRegistry::Receiver& then) {
  Lane& lane = LaneFor(request_bytes);
  const int64_t cost = CostOf(request_bytes);
  const std::string holder = caller.holder;
  lane.waiting_bytes.Force(holder, cost);
  auto found =
      models_.Acquire(name, [&lane, holder, cost, then](const StatusOr<ModelHandle>& model) {
        lane.pool.Post(holder, [&lane, holder, cost, then, model] {
          then(model);
          lane.waiting_bytes.GiveBack(holder, cost);
        });
      });
  if (!found) return;
  lane.waiting_bytes.GiveBack(holder, cost);
  then(*std::move(found));
}

std::shared_ptr<EventStream> Dispatcher::Generate(const Caller& caller, size_t request_bytes,
                                                  RequestParser parse) {
  std::shared_ptr<EventStream> generation = Open();
  Status queued = Run(
      caller, request_bytes, [this, generation, request_bytes, caller, parse = std::move(parse)] {
        if (generation->cancelled()) return;
        StatusOr<GenerationRequest> parsed = parse();
        if (!parsed.ok()) return generation->Cancel(parsed.status());
        const auto request = std::make_shared<GenerationRequest>(*std::move(parsed));
        request->tenant = caller.tenant;
        request->outranks_tenants = caller.grants.priority;
        WithModel(caller, request->model, request_bytes,
                  [generation, request](StatusOr<ModelHandle> model) {
                    if (generation->cancelled()) return;
                    Status status = model.ok() ? generation->Start(*std::move(model), *request)
                                               : model.status();
                    if (!status.ok()) generation->Cancel(std::move(status));
                  });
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

}  // namespace ropewalk
