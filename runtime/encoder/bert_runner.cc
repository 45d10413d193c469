#include "runtime/encoder/bert_runner.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/math.h"
#include "runtime/check/checked_device.h"
#include "runtime/engine/shortfall.h"
#include "runtime/engine/validate.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {
namespace {

double Sigmoid(double x) { return 1 / (1 + PortableExp(-std::clamp(x, -100.0, 100.0))); }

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

BertRunner::BertRunner(std::unique_ptr<Backend> backend, const BertConfig& config)
    : backend_(std::move(backend)),
      config_(config),
      activations_({config.width, config.width, config.width, config.hidden_width, 0}) {}

StatusOr<std::unique_ptr<BertRunner>> BertRunner::Load(const Checkpoint& checkpoint,
                                                       const EngineOptions& options) {
  RW_RETURN_IF_ERROR(ValidateOptions(options));
  RW_ASSIGN_OR_RETURN(const BertConfig config, BertConfig::Read(checkpoint));
  KernelUse use = {.attention = {{.kv_type = KvTypeOn(/*gpu=*/true, options),
                                  .head_dim = config.width / config.heads,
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
                            ? std::min(options.max_context, config_.positions)
                            : std::min(config_.usage.max_input_tokens, config_.positions);
  max_rows_ = std::max(options.max_batch_tokens, max_input);  // an input cannot be cut in two
  max_inputs_ = std::min(options.max_sequences, max_rows_);
  pages_.resize(max_rows_ / kPageTokens + max_inputs_);
  std::iota(pages_.begin(), pages_.end(), 0);
  const DType kv_type = KvTypeOn(device.dedicated_memory, options);
  kv_.layout = {1, 1, config_.heads, config_.width / config_.heads, kv_type};

  const ScratchLimits scratch = {max_rows_, std::max(config_.width, config_.hidden_width), 1, 1};
  const int64_t kv_bytes = std::ssize(pages_) * kv_.layout.page_bytes();
  int64_t needed = activations_.Bytes(max_rows_) + backend_->ScratchBytes(scratch) + kv_bytes;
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
  model_.emplace(config_, WeightScope(store));
  const auto usage = std::make_shared<EmbeddingUsage>(config_.usage);
  usage->max_input_tokens = max_input;
  usage->LoadWeights(store);
  RW_RETURN_IF_ERROR(store.Finish());
  RW_RETURN_IF_ERROR(activations_.Allocate(*backend_, max_rows_));
  activations_.normed = activations_.x;
  RW_RETURN_IF_ERROR(backend_->ReserveScratch(scratch));
  RW_ASSIGN_OR_RETURN(kv_memory_, backend_->Allocate(kv_bytes));
  kv_.pool = kv_memory_.get();
  host_.resize(max_rows_ * Rows::Stride(config_.width));

  const std::string settings =
      fmt::format("{} {} {} {}", config_.Describe(), store.hash(), Info(kv_type).name, max_input);
  info_ = {.architecture = "bert",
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
  for (auto* column : {&token_ids_, &token_types_, &positions_, &first_rows_}) column->clear();
  sequences_.clear();
  page_tables_.resize(batch.size());
  const PageId* next_page = pages_.data();
  for (size_t i = 0; i < batch.size(); ++i) {
    const EncoderInput& input = *batch[i].input;
    const int tokens = static_cast<int>(input.tokens.size());
    first_rows_.push_back(static_cast<int>(token_ids_.size()));
    page_tables_[i] = std::exchange(next_page, next_page + DivideUp(tokens, kPageTokens));
    sequences_.push_back({first_rows_.back(), tokens, 0, &page_tables_[i]});
    for (int position = 0; position < tokens; ++position) {
      const bool second = std::cmp_greater_equal(position, input.second_text);
      token_ids_.push_back(input.tokens[position]);
      token_types_.push_back(second && config_.token_types > 1 ? 1 : 0);
      positions_.push_back(position);
    }
  }
  return {token_ids_, positions_, sequences_, first_rows_, kv_, /*causal=*/false};
}

Status BertRunner::Run(std::span<const BatchItem> batch) {
  const Step step = Plan(batch);
  backend_->BeginStep(step);
  model_->Forward(step, token_types_, activations_);
  if (config_.usage.output == EncoderOutput::kScore) {
    Score(batch);
  } else {
    const Rows states = Download(activations_.x);
    for (size_t i = 0; i < batch.size(); ++i) {
      *batch[i].result = Pool(states.Slice(first_rows_[i], sequences_[i].tokens), batch[i].output);
    }
  }
  return backend_->EndStep();
}

void BertRunner::Score(std::span<const BatchItem> batch) {
  backend_->KeepRows(first_rows_, activations_.x);
  activations_.Resize(static_cast<int>(batch.size()));
  Rows pooled = activations_.x;
  if (model_->pooler()) {
    pooled = activations_.q;
    model_->pooler()->Forward(activations_.x, pooled);
    const Rows host = Download(pooled);
    for (int row = 0; row < host.count; ++row) {
      for (float& value : std::span(host[row], host.width)) {
        value = static_cast<float>(2 * Sigmoid(2.0 * value) - 1);  // tanh
      }
    }
    backend_->Upload(std::as_bytes(std::span(host.data, host[host.count])), pooled.data);
  }
  const Rows logits = {activations_.k.data, pooled.count, 1};
  model_->classifier().Forward(pooled, logits);
  const Rows scores = Download(logits);
  for (int row = 0; row < scores.count; ++row) {
    const float logit = *scores[row];
    *batch[row].result = {config_.sigmoid ? static_cast<float>(Sigmoid(logit)) : logit};
  }
}

Rows BertRunner::Download(Rows rows) {
  const Rows host = {host_.data(), rows.count, rows.width};
  backend_->Download(rows.data, std::as_writable_bytes(std::span(host.data, host[host.count])));
  return host;
}

}  // namespace ropewalk
