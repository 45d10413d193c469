#include "server/tensor/tensor_host.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>

#include <utility>

#include "base/retry_hint.h"
#include "runtime/tensor/devices/device_set.h"
#include "runtime/tensor/graph/executable.h"
#include "server/access/limits.h"
#include "server/metrics/metrics.h"
#include "server/registry/model_registry.h"

namespace ropewalk::server::tensors {
namespace {

constexpr int64_t kCompileCacheBytes = int64_t{64} << 20;

}  // namespace

class TensorHost::Series final : public tensor::graph::OpObserver {
 public:
  explicit Series(metrics::Metrics& metrics) : metrics_(metrics) {
    for (int family = 0; family < tensor::graph::kObservedFamilies; ++family) {
      const metrics::Metrics::Labels labels = {
          {"family", std::string(tensor::graph::FamilyName(family))}};
      ops_[family] = &metrics.Counter("tensor_ops_total", "Tensor ops that ran.", labels);
      seconds_[family] = &metrics.Counter(
          "tensor_op_seconds_total", "Time in tensor ops; on a GPU, in starting them.", labels);
    }
    for (const bool hit : {false, true}) {
      compiles_[hit] = &metrics.Counter("tensor_compiles_total", "Modules compiled.",
                                        {{"cache", hit ? "hit" : "miss"}});
    }
  }

  void OnOp(int family, std::chrono::duration<double> time) override {
    ops_[family]->Increment();
    seconds_[family]->Increment(time.count());
  }

  void OnCompile(bool was_cached) { compiles_[was_cached]->Increment(); }

  void Update(const TensorHost& host) {
    const std::lock_guard lock(mutex_);
    for (int id = 0; id < host.devices().size(); ++id) {
      const kernels::Device& device = host.devices()[id];
      const metrics::Metrics::Labels labels = {{"device", device.name()}};
      Set("tensor_bytes", "Memory that tensors and executables hold.", device.held_bytes(), labels);
      Set("tensor_quota_bytes", "The most that they may hold.", device.quota_bytes(), labels);
    }
    Set("tensor_handles", "Handles of tensors and executables.", host.handles_.size());
    Set("tensor_calls_waiting", "Tensor calls that wait for a worker.",
        host.compute_pool_.waiting() + host.compile_pool_.waiting());
    auto& expired = metrics_.Counter("tensor_handles_expired_total", "Leases that ran out.");
    expired.Increment(host.handles_.expired() - expired.Value());
  }

 private:
  void Set(const char* name, const char* help, double value,
           const metrics::Metrics::Labels& labels = {}) {
    metrics_.Gauge(name, help, labels).Set(value);
  }

  metrics::Metrics& metrics_;
  std::mutex mutex_;
  prometheus::Counter* ops_[tensor::graph::kObservedFamilies];
  prometheus::Counter* seconds_[tensor::graph::kObservedFamilies];
  prometheus::Counter* compiles_[2];
};

StatusOr<std::unique_ptr<TensorHost>> TensorHost::Create(const TensorSettings& settings,
                                                         std::string_view device, int threads,
                                                         registry::ModelRegistry& models,
                                                         metrics::Metrics& metrics) {
  RW_ASSIGN_OR_RETURN(auto devices, tensor::devices::DeviceSet::Open({std::string(device), threads,
                                                                      settings.cpu_devices,
                                                                      settings.memory_bytes}));
  return std::unique_ptr<TensorHost>(new TensorHost(settings, std::move(devices), models, metrics));
}

TensorHost::TensorHost(const TensorSettings& settings,
                       std::unique_ptr<tensor::devices::DeviceSet> devices,
                       registry::ModelRegistry& models, metrics::Metrics& metrics)
    : devices_(std::move(devices)),
      models_(models),
      cache_(std::make_unique<tensor::graph::CompileCache>(kCompileCacheBytes)),
      series_(std::make_unique<Series>(metrics)),
      handles_(settings.lease),
      compute_pool_("tensor", settings.workers, settings.max_queue),
      compile_pool_("tensor-compile", settings.workers, settings.max_queue),
      on_scrape_(metrics.OnScrape([this] { series_->Update(*this); })) {}

TensorHost::~TensorHost() = default;

StatusOr<kernels::Device*> TensorHost::FindDevice(std::string_view name) const {
  if (name.empty()) return &devices()[0];
  return devices_->Find(name);
}

tensor::graph::OpObserver* TensorHost::observer() const { return series_.get(); }

StatusOr<TensorHost::Compiled> TensorHost::Compile(const tensor::graph::SourceModule& source,
                                                   std::span<const tensor::Tensor> bound,
                                                   const tensor::graph::CompileOptions& options,
                                                   std::optional<int> device_id,
                                                   std::string_view tenant,
                                                   const tensor::Context& context) {
  RW_RETURN_IF_ERROR(tensor::graph::Executable::CheckDeviceCount(options, *devices_));
  RW_ASSIGN_OR_RETURN(const auto found, cache_->Compile(source, options, tenant, context));
  series_->OnCompile(found.was_cached);
  RW_ASSIGN_OR_RETURN(
      ExecutablePtr executable,
      tensor::graph::Executable::Load(found.compiled, bound, *devices_, device_id, context));
  return Compiled{std::move(executable), found.was_cached};
}

StatusOr<tensor::Tensor> TensorHost::OpenWeight(std::string_view model_name,
                                                std::string_view name) const {
  RW_ASSIGN_OR_RETURN(registry::ModelHandle model, models_.Find(model_name));
  if (model->info().encoder) {
    return FailedPrecondition("{} is an encoder, whose weights cannot be opened", model->name);
  }
  RW_ASSIGN_OR_RETURN(Matrix matrix, model->engine->FindWeight(name));
  RW_ASSIGN_OR_RETURN(kernels::Device * device, devices_->Find(model->engine->info().device));
  // The matrix is not copied, and goes first, while its model still lives.
  const auto held = std::make_shared<std::pair<registry::ModelHandle, Matrix>>(std::move(model),
                                                                               std::move(matrix));
  return tensor::Tensor::FromMatrix(*device, {held, &held->second});
}

Status TensorHost::Publish(const std::string& name, ExecutablePtr executable) {
  RW_RETURN_IF_ERROR(tensor::graph::CheckName("the executable", name));
  const std::lock_guard lock(mutex_);
  if (published_.size() >= kMaxPublished && !published_.contains(name)) {
    return ResourceExhausted("{} executables have names, which is the limit", kMaxPublished);
  }
  published_[name].swap(executable);
  return OkStatus();
}

bool TensorHost::Unpublish(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto node = published_.extract(name);
  lock.unlock();
  return !node.empty();
}

StatusOr<ExecutablePtr> TensorHost::FindPublished(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = published_.find(name); found != published_.end()) return found->second;
  return NotFound("no executable is named \"{}\"", Excerpt(name));
}

std::vector<std::string> TensorHost::PublishedNames() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(published_.size());
  for (const auto& [name, executable] : published_) names.push_back(name);
  return names;
}

Status SubmitTensorWork(TaskPool& pool, const std::string& holder, std::function<Status()> work,
                        std::function<void(const Status&)> finish) {
  const auto status = std::make_shared<Status>();
  Task paid = [holder, status, work = std::move(work)] {
    const tensor::devices::Payer payer(holder);
    *status = work();
  };
  Task answer = [status, finish = std::move(finish)] { finish(*status); };
  if (pool.TryPost(holder, std::move(paid), std::move(answer))) return OkStatus();
  return WithRetryHint(
      ResourceExhausted(
          "{} tensor calls are running or waiting{}; retry later or raise --tensor-queue",
          pool.places().HeldBy(holder), ShareNote(holder)),
      access::kOverloadRetryHint);
}

}  // namespace ropewalk::server::tensors
