#include "server/api/dispatcher.h"

#include <algorithm>
#include <utility>

#include "base/scratch.h"

namespace ropewalk::server::api {

void Dispatcher::Run(const access::Caller& caller, size_t request_bytes, Task task) {
  Task metered = [scratch = caller.memory.Part(), task = std::move(task)] {
    const ScratchMeter meter([&scratch](int64_t bytes) { return scratch.GrowTo(bytes); });
    task();
  };
  LaneFor(request_bytes).Post(caller.holder, std::move(metered));
}

void Dispatcher::WithModel(const access::Caller& caller, std::string_view name,
                           size_t request_bytes, const registry::ModelRegistry::Receiver& then,
                           models::ModelJob job) {
  const auto later = [this, caller, request_bytes, then, job,
                      named = !name.empty()](const StatusOr<registry::ModelHandle>& model) {
    Run(caller, request_bytes, [this, caller, request_bytes, then, job, named, model] {
      if (named || !model.ok() || (*model)->made_for() == job) return then(model);
      // Now that its job is known, another may be the better choice.
      WithModel(caller, "", request_bytes, then, job);
    });
  };
  if (auto found = models_.Acquire(name, later, job)) then(*std::move(found));
}

std::shared_ptr<EventStream> Dispatcher::Generate(const access::Caller& caller,
                                                  size_t request_bytes, RequestParser parse) {
  std::shared_ptr<EventStream> generation = Open(caller.memory);
  Run(caller, request_bytes, [this, generation, request_bytes, caller, parse = std::move(parse)] {
    if (generation->cancelled()) return;
    StatusOr<GenerationRequest> parsed = parse();
    if (!parsed.ok()) return generation->Cancel(parsed.status());
    const auto request = std::make_shared<GenerationRequest>(*std::move(parsed));
    request->tenant = caller.tenant;
    request->outranks_tenants = caller.grants.priority;
    const auto start = [generation, request](StatusOr<registry::ModelHandle> model) {
      if (generation->cancelled()) return;
      Status status = model.ok() ? generation->Start(*std::move(model), *request) : model.status();
      if (!status.ok()) generation->Cancel(std::move(status));
    };
    WithModel(caller, request->model, request_bytes, start);
  });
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

std::shared_ptr<EventStream> Dispatcher::Open(access::CallMemory memory) {
  std::shared_ptr<EventStream> generation(
      new EventStream(output_, metrics_, std::move(memory)), [this](auto* closed) {
        const std::unique_ptr<EventStream> deleted_after_unlocking(closed);
        const std::lock_guard lock(mutex_);
        open_.erase(closed);
        if (open_.empty()) drained_.notify_all();
      });
  const std::lock_guard lock(mutex_);
  open_.insert(generation.get());
  return generation;
}

}  // namespace ropewalk::server::api
