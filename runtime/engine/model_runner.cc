#include "runtime/engine/model_runner.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <utility>

#include "base/log.h"
#include "kernels/devices.h"
#include "runtime/engine/memory_plan.h"
#include "runtime/engine/validate.h"
#include "runtime/models/architectures.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {
namespace {

constexpr int kMaxLogitRows = 64;

std::string Fingerprint(const DeviceInfo& device, const EngineInfo& info, const ModelConfig& config,
                        uint64_t weights_hash) {
  const std::string settings = fmt::format("{} {} {} {}", config.Describe(), weights_hash,
                                           Info(info.kv_type).name, info.max_context);
  return fmt::format("rw{}-{}-{:016x}", kNumericsVersion, device.numerics,
                     XXH3_64bits(settings.data(), settings.size()));
}

}  // namespace

ModelRunner::ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config)
    : backend_(std::move(backend)), activations_(config.widths()) {}

StatusOr<std::unique_ptr<ModelRunner>> ModelRunner::Load(const Checkpoint& checkpoint,
                                                         const EngineOptions& options) {
  RW_RETURN_IF_ERROR(ValidateOptions(options));
  RW_ASSIGN_OR_RETURN(const ModelConfig config, ReadModelConfig(checkpoint));
  RW_ASSIGN_OR_RETURN(
      std::unique_ptr<Backend> backend,
      options.make_backend ? options.make_backend() : OpenDevice(options.device, options.threads));
  std::unique_ptr<ModelRunner> runner(new ModelRunner(std::move(backend), config));
  RW_RETURN_IF_ERROR(runner->Prepare(checkpoint, config, options));
  return runner;
}

Status ModelRunner::Prepare(const Checkpoint& checkpoint, const ModelConfig& config,
                            const EngineOptions& options) {
  const int rows = options.max_batch_tokens;
  const ActivationWidths widths = config.widths();
  logits_ = {nullptr, std::min(rows, kMaxLogitRows), config.vocab_size};
  const ScratchLimits scratch = {rows, std::max({widths.model, widths.query, widths.hidden}),
                                 config.vocab_size, logits_.count};
  const int64_t logit_bytes = logits_.count * Rows::Stride(logits_.width) * sizeof(float);

  const DeviceInfo& device = backend_->info();
  MemoryNeeds needs = {
      .available = backend_->FreeMemory(),
      .buffers = activations_.Bytes(rows) + logit_bytes + backend_->ScratchBytes(scratch),
      .dedicated = device.dedicated_memory};
  for (const TensorInfo& tensor : checkpoint.tensors()) needs.weights += tensor.bytes();
  RW_RETURN_IF_ERROR(PlanMemory(config, options, needs).status());

  WeightStore store(checkpoint, *backend_, options.abandon_load);
  RW_ASSIGN_OR_RETURN(model_, LoadModel(config, store));
  // Packed weights may take more or less than the file's, so the pool is sized from what is left.
  needs.weights = needs.available - backend_->FreeMemory();
  RW_ASSIGN_OR_RETURN(const MemoryPlan plan, PlanMemory(config, options, needs));
  if (plan.max_context < (options.max_context > 0 ? options.max_context : config.context)) {
    LogWarning("the KV cache holds {} tokens, so the context is cut to that", plan.max_context);
  }
  RW_RETURN_IF_ERROR(activations_.Allocate(*backend_, rows));
  RW_RETURN_IF_ERROR(backend_->ReserveScratch(scratch));
  RW_ASSIGN_OR_RETURN(logits_memory_, backend_->Allocate(logit_bytes));
  logits_.data = reinterpret_cast<float*>(logits_memory_.get());
  const KvLayout layout = config.kv_layout(options.kv_type);
  kv_pages_ = plan.kv_pages;
  RW_ASSIGN_OR_RETURN(kv_memory_, backend_->Allocate(kv_pages_ * layout.page_bytes()));
  kv_ = {layout, kv_memory_.get()};

  info_ = {.architecture = config.architecture,
           .device = device.device,
           .device_name = device.name,
           .threads = device.threads,
           .vocab_size = config.vocab_size,
           .max_context = plan.max_context,
           .parameters = store.parameters(),
           .weight_bytes = store.bytes(),
           .kv_cache_bytes = kv_pages_ * layout.page_bytes(),
           .kv_cache_tokens = int64_t{kv_pages_} / layout.groups * kPageTokens,
           .device_memory_bytes = device.memory_bytes,
           .device_memory_used_bytes = device.memory_bytes - backend_->FreeMemory(),
           .kv_type = options.kv_type};
  info_.fingerprint = Fingerprint(device, info_, config, store.hash());
  return backend_->EndStep();
}

Rows ModelRunner::Forward(const StepPlan& plan, std::span<const int32_t> output_rows) {
  token_ids_.clear();
  positions_.clear();
  sequences_.clear();
  page_tables_.resize(plan.chunks.size() * kv_.layout.groups);
  const PageId** tables = page_tables_.data();
  for (const auto& [sequence, tokens] : plan.chunks) {
    const int offset = sequence->num_computed;
    sequences_.push_back({static_cast<int>(token_ids_.size()), tokens, offset, tables});
    for (const std::vector<PageId>& table : sequence->pages) *tables++ = table.data();
    for (int position = offset; position < offset + tokens; ++position) {
      token_ids_.push_back(sequence->tokens[position]);
      positions_.push_back(position);
    }
  }
  return model_->Forward({token_ids_, positions_, sequences_, output_rows, kv_}, activations_);
}

Rows ModelRunner::Logits(Rows hidden) {
  const Rows logits = logits_.Slice(0, hidden.count);
  model_->Logits(hidden, logits);
  return logits;
}

}  // namespace ropewalk
