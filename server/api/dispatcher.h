#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "base/task_pool.h"
#include "server/access/caller.h"
#include "server/access/gate.h"
#include "server/api/event_stream.h"
#include "server/metrics/metrics.h"
#include "server/registry/model_registry.h"

namespace ropewalk::server::tensors {
class TensorHost;
}

namespace ropewalk::server::api {

// Where every protocol hands over its calls, so that its I/O threads do no slow work. Large
// requests, small requests and output each have their own threads, and so cannot delay each other.
// Thread-safe. It must outlive the generations that it returns.
class Dispatcher {
 public:
  static constexpr size_t kLargeRequestBytes = size_t{64} << 10;

  using RequestParser = std::function<StatusOr<GenerationRequest>()>;

  Dispatcher(registry::ModelRegistry& models, metrics::Metrics& metrics)
      : models_(models), metrics_(metrics) {}
  // Stops the registry's loads, since requests that wait for one would come back here.
  ~Dispatcher() { models_.StopLoading(); }

  // Runs `task`, the work for a request of that size. The caller's memory bounds what may wait,
  // and the scratch that the task asks for.
  void Run(const access::Caller& caller, size_t request_bytes, Task task);

  // For a task from Run. Calls `then` once with the model of that name or an error: at once, or on
  // a worker thread after the model has loaded. An empty name is the first model made for `job`.
  void WithModel(const access::Caller& caller, std::string_view name, size_t request_bytes,
                 const registry::ModelRegistry::Receiver& then,
                 models::ModelJob job = models::ModelJob::kGenerate);

  // `parse` runs on a worker thread, or not at all if the generation is cancelled first. Every
  // error arrives through the generation.
  std::shared_ptr<EventStream> Generate(const access::Caller& caller, size_t request_bytes,
                                        RequestParser parse);
  // For a request that came through no port, and so has no tenant.
  std::shared_ptr<EventStream> Generate(size_t request_bytes, RequestParser parse) {
    return Generate({}, request_bytes, std::move(parse));
  }

  // Waits for the open generations to be dropped, and cancels those left after `timeout` as
  // Unavailable. Returns how many those were.
  size_t Drain(std::chrono::milliseconds timeout);

 private:
  std::shared_ptr<EventStream> Open(access::CallMemory memory);
  TaskPool& LaneFor(size_t bytes) { return bytes > kLargeRequestBytes ? large_ : small_; }

  registry::ModelRegistry& models_;
  metrics::Metrics& metrics_;

  std::mutex mutex_;
  std::condition_variable drained_;
  std::unordered_set<EventStream*> open_;

  // One thread takes a whole step's output in one wake-up; the compute threads need the cores.
  TaskPool output_{"rw-output", 1};
  TaskPool small_{"rw-input", 2};
  TaskPool large_{"rw-large-input", 1};
};

// What the gRPC services and the HTTP routes work with. All of it outlives them.
struct ServiceContext {
  registry::ModelRegistry& models;
  Dispatcher& dispatcher;
  metrics::Metrics& metrics;
  access::Gate& gate;
  tensors::TensorHost* tensors = nullptr;
};

}  // namespace ropewalk::server::api
