#include "runtime/engine/loader.h"

#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>

#include "base/log.h"
#include "runtime/check/checked_device.h"
#include "runtime/engine/tuning.h"
#include "runtime/engine/validate.h"

namespace ropewalk::engine {
namespace {

// Models of one family pad the same vocabulary to different sizes.
constexpr int kMostVocabPadding = 512;
constexpr char kDraft[] = "the draft model";

int64_t StoredBytes(const formats::Checkpoint& checkpoint) {
  int64_t bytes = 0;
  for (const formats::TensorInfo& tensor : checkpoint.tensors()) bytes += tensor.bytes();
  return bytes;
}

// Drafts pay only while few sequences run, so a recurrent draft model gets states for a few.
int DraftStatePages(const ModelRunner& draft) {
  return 4 * kv::kStatesToRun * draft.kv_layout().state_pages();
}

StatusOr<models::ModelConfig> ReadDraftConfig(const formats::Checkpoint& draft,
                                              const models::ModelConfig& target) {
  RW_ASSIGN_OR_RETURN(models::ModelConfig config, models::ReadModelConfig(draft));
  if (!config.causal) return Unimplemented("it is an encoder");
  if (config.headless) return InvalidArgument("it has no output matrix");
  if (std::abs(config.vocab_size - target.vocab_size) > kMostVocabPadding) {
    return InvalidArgument("it has {} tokens and the model has {}, but they must share a tokenizer",
                           config.vocab_size, target.vocab_size);
  }
  return config;
}

// A step holds any one input whole, and nothing is kept after it.
void FitToEncoder(models::ModelConfig& config, EngineOptions& options) {
  int& longest = config.embedding.max_input_tokens;
  longest = std::min(options.max_context > 0 ? options.max_context : longest, config.context);
  options.max_context = longest;
  options.max_batch_tokens = std::max(options.max_batch_tokens, longest);
  // Fewer bits would save nothing.
  if (options.kv_type != DType::kF32) options.kv_type = DType::kF16;
  options.prefix_cache = options.prompt_lookup = false;
  options.own_drafts = false;
  options.open_draft_model = nullptr;
  options.spill_memory_bytes = 0;
  options.spill_folder.clear();
}

void AddKernelUse(const formats::Checkpoint& checkpoint, const models::ModelConfig& config,
                  DType kv_type, check::KernelUse& use) {
  use.AddWeights(checkpoint, RoundsHalves(kv_type));
  for (const nn::Paged& cache : config.needs.caches()) {
    use.attention.insert(
        {kv_type, cache.head_dim, cache.query_heads / cache.heads, cache.window > 0, cache.causal});
  }
  const StateLayout state = config.needs.kv_layout(kv_type).state;
  if (state.layers > 0) use.states.push_back(state);
}

std::string Fingerprint(const LoadedModel& model, std::string_view more = "") {
  const std::string settings =
      fmt::format("{} {} {}{}", model.runner->config().description, model.runner->weights().hash,
                  Info(model.info.kv_type).name, more);
  return fmt::format("rw{}-{:016x}", kernels::kNumericsVersion,
                     XXH3_64bits(settings.data(), settings.size()));
}

EngineInfo Describe(const LoadedModel& model, const MemoryPlan& plan) {
  const ModelRunner& runner = *model.runner;
  const kernels::DeviceInfo& device = model.backend->info();
  const KvLayout& layout = runner.kv_layout();
  const bool encoder = !runner.config().causal;
  const int64_t cache_pages = encoder ? 0 : plan.kv_pages;
  return {.architecture = runner.config().architecture,
          .device = device.device,
          .device_name = device.name,
          .threads = device.threads,
          .vocab_size = runner.config().vocab_size,
          .max_context = plan.max_context,
          .parameters = runner.weights().parameters,
          .weight_bytes = runner.weights().bytes,
          .kv_cache_bytes = cache_pages * layout.page_bytes(),
          .kv_cache_tokens = cache_pages / layout.groups * kPageTokens,
          .device_memory_bytes = device.memory_bytes,
          .device_memory_used_bytes = device.memory_bytes - model.backend->device().FreeMemory(),
          .kv_type = layout.type,
          .memory_bytes = plan.total_bytes,
          .embedding = runner.weights().embedding,
          .can_shift = runner.config().can_shift,
          .headless = runner.config().headless,
          .encoder = encoder};
}

StatusOr<std::unique_ptr<kv::Spill>> OpenSpill(LoadedModel& model, const EngineOptions& options) {
  if (options.spill_memory_bytes > 0)
    model.spill_memory = kv::store::MakeMemoryStore(options.spill_memory_bytes);
  model.spill_folder = options.spill_store;
  if (model.spill_folder == nullptr && !options.spill_folder.empty()) {
    RW_ASSIGN_OR_RETURN(model.spill_folder, kv::store::OpenFolderStore(options.spill_folder,
                                                                       options.spill_folder_bytes));
  }
  std::vector stores = {model.spill_memory, model.spill_folder};
  std::erase(stores, nullptr);
  if (stores.empty()) return nullptr;
  ModelRunner& runner = *model.runner;
  const auto download = std::bind_front(&ModelRunner::SavePage, &runner);
  const auto upload = std::bind_front(&ModelRunner::RestorePage, &runner);
  return std::make_unique<kv::Spill>(
      kv::SpillOptions{stores, runner.kv_layout().page_bytes(), download, upload,
                       [doorbell = model.doorbell] { doorbell->Ring(); }});
}

bool CutsContext(const MemoryPlan& plan, const models::ModelConfig& config,
                 const EngineOptions& options) {
  return plan.max_context < (options.max_context > 0 ? options.max_context : config.context);
}

// A prediction head that nobody asked for must not cost any context.
StatusOr<MemoryPlan> PlanFor(const models::ModelConfig& config, const EngineOptions& options,
                             const MemoryNeeds& needs) {
  RW_ASSIGN_OR_RETURN(const MemoryPlan plan, PlanMemory(config, options, needs));
  if (config.predicts && !options.own_drafts.has_value() && CutsContext(plan, config, options)) {
    return ResourceExhausted("the KV cache would hold only {} tokens", plan.max_context);
  }
  return plan;
}

// It borrows the room of the KV pool, which is not allocated yet.
Status Tune(ModelRunner& runner, const EngineOptions& options) {
  std::vector<Matrix> matrices;
  for (const auto& [name, matrix] : runner.weights().matrices) {
    if (matrix.columns <= runner.scratch_limits().matmul_columns) matrices.push_back(matrix);
  }
  return TuneProducts(runner.backend(), matrices,
                      {options.tuning_folder, options.max_batch_tokens});
}

// Plans the memory, loads the weights, and allocates the rest.
StatusOr<MemoryPlan> Fill(LoadedModel& model, const formats::Checkpoint& checkpoint,
                          const formats::Checkpoint* draft, const EngineOptions& options) {
  kernels::Backend& backend = *model.backend;
  ModelRunner& runner = *model.runner;
  kernels::ScratchLimits scratch = runner.scratch_limits();
  MemoryNeeds needs = {.available = backend.device().FreeMemory(),
                       .weights = StoredBytes(checkpoint),
                       .buffers = runner.BufferBytes(),
                       .reserve = backend.info().reserve_bytes,
                       .dedicated = backend.info().dedicated_memory,
                       .shared = backend.device().SharesMemory()};
  if (draft != nullptr) {
    const kernels::ScratchLimits limits = model.draft->scratch_limits();
    scratch.matmul_columns = std::max(scratch.matmul_columns, limits.matmul_columns);
    scratch.vocab_size = std::max(scratch.vocab_size, limits.vocab_size);
    scratch.experts = {std::max(scratch.experts.count, limits.experts.count),
                       std::max(scratch.experts.used, limits.experts.used),
                       std::max(scratch.experts.hidden, limits.experts.hidden)};
    scratch.expert_width = std::max(scratch.expert_width, limits.expert_width);
    needs.weights += StoredBytes(*draft);
    needs.buffers += model.draft->BufferBytes() +
                     DraftStatePages(*model.draft) * model.draft->kv_layout().page_bytes();
    needs.draft_run_bytes = model.draft->kv_layout().page_bytes() * model.draft->kv_layout().groups;
  }
  const int64_t on_host = options.spill_memory_bytes + runner.config().embedding.WeightBytes();
  needs.buffers += backend.ScratchBytes(scratch) + (needs.dedicated ? 0 : on_host);
  RW_RETURN_IF_ERROR(PlanFor(runner.config(), options, needs).status());

  RW_RETURN_IF_ERROR(runner.LoadWeights(checkpoint, options.abandon_load));
  if (draft != nullptr) {
    RW_RETURN_IF_ERROR(WithContext(model.draft->LoadWeights(*draft, options.abandon_load), kDraft));
  }
  // Packed weights may take more or less than the file's, so the pool is sized from what is left.
  needs.weights = needs.available - backend.device().FreeMemory();
  needs.shared |= backend.device().SharesMemory();
  RW_ASSIGN_OR_RETURN(const MemoryPlan plan, PlanFor(runner.config(), options, needs));
  RW_RETURN_IF_ERROR(backend.ReserveScratch(scratch));
  RW_RETURN_IF_ERROR(Tune(runner, options));
  RW_RETURN_IF_ERROR(runner.AllocateBuffers(plan.kv_pages));
  if (draft != nullptr) {
    const int runs = plan.kv_pages / runner.kv_layout().groups;
    RW_RETURN_IF_ERROR(model.draft->AllocateBuffers(runs * model.draft->kv_layout().groups +
                                                    DraftStatePages(*model.draft)));
  }
  RW_RETURN_IF_ERROR(backend.EndStep());
  return plan;
}

StatusOr<models::ModelConfig> ReadConfig(const formats::Checkpoint& checkpoint,
                                         const EngineOptions& options) {
  const bool wants_head = options.own_drafts.value_or(!options.open_draft_model);
  return models::ReadModelConfig(checkpoint, {options.rope, options.max_context, wants_head});
}

StatusOr<LoadedModel> Load(const formats::Checkpoint& checkpoint, models::ModelConfig config,
                           EngineOptions options) {
  if (!config.causal) FitToEncoder(config, options);
  if (options.own_drafts.value_or(false) && !config.predicts) {
    return InvalidArgument("--draft-model is own, but this model has no prediction head");
  }
  check::KernelUse use = {.samples = config.causal};
  AddKernelUse(checkpoint, config, options.kv_type, use);

  std::unique_ptr<formats::Checkpoint> draft;
  StatusOr<models::ModelConfig> draft_config;
  if (options.open_draft_model) {
    StatusOr<std::unique_ptr<formats::Checkpoint>> opened = options.open_draft_model(options);
    RW_RETURN_IF_ERROR(WithContext(opened.status(), kDraft));
    draft = *std::move(opened);
    draft_config = ReadDraftConfig(*draft, config);
    RW_RETURN_IF_ERROR(WithContext(draft_config.status(), kDraft));
    AddKernelUse(*draft, *draft_config, options.kv_type, use);
  }

  LoadedModel model;
  RW_ASSIGN_OR_RETURN(model.backend,
                      options.make_backend
                          ? options.make_backend()
                          : check::OpenCheckedBackend(options.device, options.threads, use));
  if (!config.causal) {
    // Each input of a full step may leave part of a page unused.
    const int pages = options.max_batch_tokens / kPageTokens +
                      std::min(options.max_sequences, options.max_batch_tokens);
    options.kv_cache_bytes = pages * config.needs.kv_layout(options.kv_type).page_bytes();
  }
  model.runner = std::make_unique<ModelRunner>(*model.backend, config, options);
  if (draft != nullptr) {
    model.draft = std::make_unique<ModelRunner>(*model.backend, *draft_config, options);
  }
  RW_ASSIGN_OR_RETURN(std::unique_ptr<kv::Spill> spill, OpenSpill(model, options));

  RW_ASSIGN_OR_RETURN(const MemoryPlan plan, Fill(model, checkpoint, draft.get(), options));
  if (CutsContext(plan, config, options)) {
    LogWarning("the KV cache holds {} tokens, so the context is cut to that", plan.max_context);
  }
  model.info = Describe(model, plan);
  const std::string with_context = Fingerprint(model, fmt::format(" {}", plan.max_context));
  // An encoder's context decides where its inputs are cut.
  model.info.fingerprint = config.causal ? Fingerprint(model) : with_context;
  // Shifted pages depend on the context. A prediction head changes what pages hold, though no
  // output.
  const std::string page_kind = with_context + (config.predicts ? " with a head" : "");
  model.cache = std::make_unique<kv::KvCache>(
      kv::KvCacheOptions{plan.kv_pages, model.runner->windows(), options.prefix_cache, page_kind,
                         std::move(spill), model.runner->kv_layout().state_pages()});
  model.options = std::move(options);
  return model;
}

}  // namespace

StatusOr<LoadedModel> LoadOnDevice(const formats::Checkpoint& checkpoint, EngineOptions options) {
  RW_RETURN_IF_ERROR(ValidateOptions(options));
  RW_ASSIGN_OR_RETURN(models::ModelConfig config, ReadConfig(checkpoint, options));
  if (config.predicts && !options.own_drafts.has_value()) {
    StatusOr<LoadedModel> model = Load(checkpoint, std::move(config), options);
    if (model.ok() || absl::IsCancelled(model.status())) return model;
    LogInfo("the prediction head is left out, since with it: {}", Message(model.status()));
    options.own_drafts = false;
    RW_ASSIGN_OR_RETURN(config, ReadConfig(checkpoint, options));
  }
  return Load(checkpoint, std::move(config), std::move(options));
}

}  // namespace ropewalk::engine
