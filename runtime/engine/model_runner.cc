#include "runtime/engine/model_runner.h"

#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "base/system.h"
#include "kernels/cpu/cpu_backend.h"
#include "runtime/engine/memory_plan.h"
#include "runtime/engine/validate.h"
#include "runtime/models/architectures.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {
namespace {

constexpr int kMaxLogitRows = 64;

StatusOr<std::unique_ptr<Backend>> MakeBackend(const EngineOptions& options) {
  if (options.device.starts_with("cuda")) {
    return Unimplemented("device '{}' is not supported: this build has no CUDA backend",
                         options.device);
  }
  if (options.device != "auto" && options.device != "cpu") {
    return InvalidArgument("device '{}' is unknown; use auto or cpu", options.device);
  }
  const char* simd_target = std::getenv("ROPEWALK_SIMD_TARGET");
  return MakeCpuBackend(options.threads > 0 ? options.threads : UsableCores(),
                        simd_target != nullptr ? simd_target : "");
}

std::string Fingerprint(const EngineInfo& info, const ModelConfig& config, uint64_t weights_hash) {
  const std::string settings = fmt::format("{} {} {} {}", config.Describe(), weights_hash,
                                           Info(info.kv_type).name, info.max_context);
  return fmt::format("rw{}-{}-{:016x}", kNumericsVersion, info.device,
                     XXH3_64bits(settings.data(), settings.size()));
}

}  // namespace

ModelRunner::ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config)
    : backend_(std::move(backend)), activations_(config.widths()) {}

StatusOr<std::unique_ptr<ModelRunner>> ModelRunner::Load(const Checkpoint& checkpoint,
                                                         const EngineOptions& options) {
  RW_RETURN_IF_ERROR(ValidateOptions(options));
  RW_ASSIGN_OR_RETURN(const ModelConfig config, ReadModelConfig(checkpoint));
  RW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, MakeBackend(options));
  std::unique_ptr<ModelRunner> runner(new ModelRunner(std::move(backend), config));
  RW_RETURN_IF_ERROR(runner->Prepare(checkpoint, config, options));
  return runner;
}

Status ModelRunner::Prepare(const Checkpoint& checkpoint, const ModelConfig& config,
                            const EngineOptions& options) {
  const int rows = options.max_batch_tokens;
  const ActivationWidths widths = config.widths();
  const ScratchLimits scratch = {rows, std::max({widths.model, widths.query, widths.hidden}),
                                 config.vocab_size};
  logits_ = {nullptr, std::min(rows, kMaxLogitRows), config.vocab_size};
  const int64_t logit_bytes = logits_.count * Rows::Stride(logits_.width) * sizeof(float);

  const DeviceInfo& device = backend_->info();
  MemoryNeeds needs = {
      .available = device.memory_bytes,
      .buffers = activations_.Bytes(rows) + logit_bytes + backend_->ScratchBytes(scratch)};
  for (const TensorInfo& tensor : checkpoint.tensors()) needs.weights += tensor.bytes();
  RW_ASSIGN_OR_RETURN(const MemoryPlan plan, PlanMemory(config, options, needs));

  WeightStore store(checkpoint, *backend_, options.abandon_load);
  RW_ASSIGN_OR_RETURN(model_, LoadModel(config, store));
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
           .simd_target = device.simd_target,
           .threads = device.threads,
           .vocab_size = config.vocab_size,
           .max_context = plan.max_context,
           .parameters = store.parameters(),
           .weight_bytes = store.bytes(),
           .kv_cache_bytes = kv_pages_ * layout.page_bytes(),
           .kv_cache_tokens = int64_t{kv_pages_} / layout.groups * kPageTokens,
           .kv_type = options.kv_type};
  info_.fingerprint = Fingerprint(info_, config, store.hash());
  return OkStatus();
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
