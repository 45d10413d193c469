#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/task_pool.h"
#include "runtime/tensor/context.h"
#include "runtime/tensor/devices/device_set.h"
#include "server/metrics/metrics.h"
#include "server/registry/model_registry.h"
#include "server/tensor/handle_store.h"
#include "server/tensor/tensor_settings.h"

namespace ropewalk::tensor::graph {
class CompileCache;
class OpObserver;
struct CompileOptions;
struct SourceModule;
}  // namespace ropewalk::tensor::graph

namespace ropewalk::server::tensors {

// The server's tensors, executables and the threads that work on them. It knows no protocol.
// Thread-safe.
class TensorHost {
 public:
  static constexpr size_t kMaxPublished = 256;

  struct Compiled {
    ExecutablePtr executable;
    bool was_cached = false;
  };

  // `device` and `threads` are as --device and --threads. The last two outlive the host.
  static StatusOr<std::unique_ptr<TensorHost>> Create(const TensorSettings& settings,
                                                      std::string_view device, int threads,
                                                      registry::ModelRegistry& models,
                                                      metrics::Metrics& metrics);
  ~TensorHost();

  const tensor::devices::DeviceSet& devices() const { return *devices_; }
  // An empty name is the default device.
  StatusOr<kernels::Device*> FindDevice(std::string_view name) const;
  HandleStore& handles() { return handles_; }
  tensor::graph::OpObserver* observer() const;

  // For ops and executions.
  TaskPool& compute_pool() { return compute_pool_; }
  TaskPool& compile_pool() { return compile_pool_; }
  // For moving bytes and for bookkeeping, which must not wait behind the other two.
  TaskPool& copy_pool() { return copy_pool_; }

  // Tenants do not share cached results.
  StatusOr<Compiled> Compile(const tensor::graph::SourceModule& source,
                             std::span<const tensor::Tensor> bound,
                             const tensor::graph::CompileOptions& options,
                             std::optional<int> device_id, std::string_view tenant,
                             const tensor::Context& context);

  // The tensor keeps the model in memory.
  StatusOr<tensor::Tensor> OpenWeight(std::string_view model, std::string_view name) const;

  // A published executable has no lease.
  Status Publish(const std::string& name, ExecutablePtr executable);
  bool Unpublish(const std::string& name);
  StatusOr<ExecutablePtr> FindPublished(const std::string& name) const;
  std::vector<std::string> PublishedNames() const;

 private:
  class Series;

  TensorHost(const TensorSettings& settings, std::unique_ptr<tensor::devices::DeviceSet> devices,
             registry::ModelRegistry& models, metrics::Metrics& metrics);

  const std::unique_ptr<tensor::devices::DeviceSet> devices_;
  registry::ModelRegistry& models_;
  const std::unique_ptr<tensor::graph::CompileCache> cache_;
  const std::unique_ptr<Series> series_;
  HandleStore handles_;
  mutable std::mutex mutex_;
  std::map<std::string, ExecutablePtr> published_;
  // Their tasks use all of the above.
  TaskPool compute_pool_;
  TaskPool compile_pool_;
  TaskPool copy_pool_{"tensor-copy", 2};
  std::shared_ptr<void> on_scrape_;
};

// TaskPool::TryPost for a tensor call. The holder pays for the tensors that `work` makes.
Status SubmitTensorWork(TaskPool& pool, const std::string& holder, std::function<Status()> work,
                        std::function<void(const Status&)> finish);

}  // namespace ropewalk::server::tensors
