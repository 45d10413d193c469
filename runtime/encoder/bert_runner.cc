#include "runtime/encoder/bert_runner.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/check/checked_device.h"
#include "runtime/engine/shortfall.h"
#include "runtime/engine/validate.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {
namespace {

// Nothing is kept, so fewer bits would save nothing. But a GPU's fast attention takes f16.
DType KvTypeOn(bool gpu, const EngineOptions& options) {
  return gpu && options.kv_type != DType::kF32 ? DType::kF16 : DType::kF32;
}

// `states` is in host memory.
std::vector<float> Pool(Rows states, EncoderOutput output) {
  const float* start = states[output == EncoderOutput::kLast ? states.count - 1 : 0];
  std::vector<float> pooled(start, start + states.width);
  if (output != EncoderOutput::kMean && output != EncoderOutput::kMax) return pooled;
  for (int row = 1; row < states.count; ++row) {
    for (int i = 0; i < states.width; ++i) {
      const float value = states[row][i];
      pooled[i] = output == EncoderOutput::kMax ? std::max(pooled[i], value) : pooled[i] + value;
    }
  }
  if (output == EncoderOutput::kMean) {
    for (float& value : pooled) value /= static_cast<float>(states.count);
  }
  return pooled;
}

}  // namespace

BertRunner::BertRunner(std::unique_ptr<Backend> backend, const ModelConfig& config)
    : backend_(std::move(backend)), config_(config) {}

StatusOr<std::unique_ptr<BertRunner>> BertRunner::Load(const Checkpoint& checkpoint,
                                                       const EngineOptions& options) {
  RW_RETURN_IF_ERROR(ValidateOptions(options));
  RW_ASSIGN_OR_RETURN(const ModelConfig config, ReadModelConfig(checkpoint));
  KernelUse use = {.attention = {{.kv_type = KvTypeOn(/*gpu=*/true, options),
                                  .head_dim = config.needs.caches()[0].head_dim,
                                  .causal = false}}};
  use.AddWeights(checkpoint);
  RW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend,
                      options.make_backend
                          ? options.make_backend()
                          : OpenCheckedDevice(options.device, options.threads, use));
  std::unique_ptr<BertRunner> runner(new BertRunner(std::move(backend), config));
  RW_RETURN_IF_ERROR(runner->Prepare(checkpoint, options));
  return runner;
}

Status BertRunner::Prepare(const Checkpoint& checkpoint, const EngineOptions& options) {
  const DeviceInfo& device = backend_->info();
  const int max_input = options.max_context > 0
                            ? std::min(options.max_context, config_.context)
                            : std::min(config_.embedding.max_input_tokens, config_.context);
  max_rows_ = std::max(options.max_batch_tokens, max_input);  // an input cannot be cut in two
  max_inputs_ = std::min(options.max_sequences, max_rows_);
  pages_.resize(max_rows_ / kPageTokens + max_inputs_);
  std::iota(pages_.begin(), pages_.end(), 0);
  const DType kv_type = KvTypeOn(device.dedicated_memory, options);
  kv_.layout = config_.needs.kv_layout(kv_type);
  workspace_.emplace(config_.needs, max_rows_);

  const ScratchLimits scratch = config_.scratch_limits(max_rows_, 1);
  const int64_t score_bytes = max_inputs_ * Rows::Stride(1) * int64_t{sizeof(float)};
  const int64_t kv_bytes = std::ssize(pages_) * kv_.layout.page_bytes();
  int64_t needed = workspace_->bytes() + score_bytes + backend_->ScratchBytes(scratch) + kv_bytes;
  for (const TensorInfo& tensor : checkpoint.tensors()) needed += tensor.bytes();
  const int64_t reserve = device.reserve_bytes + options.ReserveOn(device.dedicated_memory);
  int64_t available = std::max<int64_t>(backend_->FreeMemory() - reserve, 0);
  if (const int64_t budget = options.BudgetOn(device.dedicated_memory); budget > 0) {
    available = std::min(available, budget);
  }
  if (needed > available) {
    return WithShortfall(ResourceExhausted("the model needs {} MiB of memory, but {} MiB are free",
                                           DivideUp<int64_t>(needed, 1 << 20), available >> 20),
                         {device.dedicated_memory, needed - available, needed - available});
  }

  WeightStore store(checkpoint, *backend_, options.abandon_load);
  const auto usage = std::make_shared<EmbeddingUsage>(config_.embedding);
  usage->max_input_tokens = max_input;
  usage->LoadWeights(store);
  RW_ASSIGN_OR_RETURN(model_, LoadModel(config_, store));
  RW_RETURN_IF_ERROR(workspace_->Allocate(*backend_));
  RW_ASSIGN_OR_RETURN(scores_, backend_->Allocate(score_bytes));
  RW_RETURN_IF_ERROR(backend_->ReserveScratch(scratch));
  RW_ASSIGN_OR_RETURN(kv_memory_, backend_->Allocate(kv_bytes));
  kv_.pool = kv_memory_.get();
  host_.resize(max_rows_ * Rows::Stride(config_.width));

  const std::string settings =
      fmt::format("{} {} {} {}", config_.description, store.hash(), Info(kv_type).name, max_input);
  info_ = {.architecture = config_.architecture,
           .device = device.device,
           .device_name = device.name,
           .fingerprint = fmt::format("rw{}-{}-{:016x}", kNumericsVersion, device.numerics,
                                      XXH3_64bits(settings.data(), settings.size())),
           .threads = device.threads,
           .vocab_size = config_.vocab_size,
           .max_context = max_input,
           .parameters = store.parameters(),
           .weight_bytes = store.bytes(),
           .device_memory_bytes = device.memory_bytes,
           .device_memory_used_bytes = device.memory_bytes - backend_->FreeMemory(),
           .kv_type = kv_type,
           .memory_bytes = needed,
           .embedding = usage};
  return backend_->EndStep();
}

Step BertRunner::Plan(std::span<const BatchItem> batch) {
  for (auto* column : {&token_ids_, &token_types_, &positions_, &output_rows_}) column->clear();
  sequences_.clear();
  page_tables_.resize(batch.size());
  const PageId* next_page = pages_.data();
  for (size_t i = 0; i < batch.size(); ++i) {
    const EncoderInput& input = *batch[i].input;
    const int tokens = static_cast<int>(input.tokens.size());
    const int first_row = static_cast<int>(token_ids_.size());
    page_tables_[i] = std::exchange(next_page, next_page + DivideUp(tokens, kPageTokens));
    sequences_.push_back({first_row, tokens, 0, &page_tables_[i]});
    for (int position = 0; position < tokens; ++position) {
      const bool second = std::cmp_greater_equal(position, input.second_text);
      token_ids_.push_back(input.tokens[position]);
      token_types_.push_back(second && config_.token_types > 1 ? 1 : 0);
      positions_.push_back(position);
      if (position == 0 || batch[i].output != EncoderOutput::kScore) {
        output_rows_.push_back(first_row + position);
      }
    }
  }
  return {token_ids_, positions_, sequences_, output_rows_, kv_};
}

Status BertRunner::Run(std::span<const BatchItem> batch) {
  const Pass pass = {*backend_, *workspace_, Plan(batch), token_types_};
  const Rows hidden = model_->Forward(pass);
  if (config_.embedding.output == EncoderOutput::kScore) {
    const Rows logits = {reinterpret_cast<float*>(scores_.get()), hidden.count, 1};
    model_->Logits(pass, hidden, logits);
    const Rows host = Download(logits);
    for (int i = 0; i < host.count; ++i) *batch[i].result = {config_.embedding.Score(*host[i])};
  } else {
    const Rows states = Download(hidden);
    for (size_t i = 0; i < batch.size(); ++i) {
      const StepSequence& run = sequences_[i];
      *batch[i].result = Pool(states.Slice(run.first_row, run.tokens), batch[i].output);
    }
  }
  return backend_->EndStep();
}

Rows BertRunner::Download(Rows rows) {
  const Rows host = {host_.data(), rows.count, rows.width};
  backend_->Download(rows.data, std::as_writable_bytes(std::span(host.data, host[host.count])));
  return host;
}

}  // namespace ropewalk
