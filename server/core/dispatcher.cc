#include "server/core/dispatcher.h"

#include <algorithm>
#include <utility>

#include "base/retry_hint.h"
#include "server/core/limits.h"

namespace ropewalk {
namespace {

constexpr size_t kLeastRequestBytes = size_t{16} << 10;

}  // namespace

Status Dispatcher::Run(size_t request_bytes, Task task) {
  Lane& lane = LaneFor(request_bytes);
  const size_t cost = std::max(request_bytes, kLeastRequestBytes);
  if (lane.waiting_bytes.fetch_add(cost) + cost > kMaxWaitingBytes) {
    lane.waiting_bytes -= cost;
    return WithRetryHint(
        ResourceExhausted("{} MiB of requests are waiting to be tokenized; try again later",
                          kMaxWaitingBytes >> 20),
        kOverloadRetryHint);
  }
  lane.pool.Post([&lane, cost, task = std::move(task)] {
    task();
    lane.waiting_bytes -= cost;
  });
  return OkStatus();
}

void Dispatcher::WithModel(std::string_view name, size_t request_bytes,
                           const ModelRegistry::Receiver& then) {
  Lane& lane = LaneFor(request_bytes);
  const size_t cost = std::max(request_bytes, kLeastRequestBytes);
  lane.waiting_bytes += cost;
  auto found = models_.Acquire(name, [&lane, cost, then](const StatusOr<ModelHandle>& model) {
    lane.pool.Post([&lane, cost, then, model] {
      then(model);
      lane.waiting_bytes -= cost;
    });
  });
  if (!found) return;
  lane.waiting_bytes -= cost;
  then(*std::move(found));
}

std::shared_ptr<EventStream> Dispatcher::Generate(const Caller& caller, size_t request_bytes,
                                                  RequestParser parse) {
  std::shared_ptr<EventStream> generation = Open();
  Status queued = Run(request_bytes, [this, generation, request_bytes, tenant = caller.tenant,
                                      parse = std::move(parse)] {
    if (generation->cancelled()) return;
    StatusOr<GenerationRequest> parsed = parse();
    if (!parsed.ok()) return generation->Cancel(parsed.status());
    const auto request = std::make_shared<GenerationRequest>(*std::move(parsed));
    request->tenant = tenant;
    WithModel(request->model, request_bytes, [generation, request](StatusOr<ModelHandle> model) {
      if (generation->cancelled()) return;
      Status status = model.ok() ? generation->Start(*std::move(model), *request) : model.status();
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
