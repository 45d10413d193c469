#include "server/core/model_loader.h"

#include <filesystem>
#include <utility>

#include "base/log_fields.h"
#include "base/system.h"
#include "runtime/encoder/encoder.h"
#include "runtime/formats/hub.h"
#include "runtime/formats/quantize_cache.h"
#include "runtime/models/config.h"

namespace ropewalk {
namespace {

StatusOr<std::unique_ptr<Checkpoint>> Converted(const std::filesystem::path& path,
                                                std::unique_ptr<Checkpoint> source,
                                                const ModelOptions& options) {
  if (!options.quantize) return source;
  const int threads = options.engine.threads > 0 ? options.engine.threads : UsableCores();
  if (!options.quantize_cache) return Quantized(std::move(source), *options.quantize, threads);
  QuantizeCache cache = {*options.quantize_cache, options.engine.abandon_load};
  if (cache.folder.empty()) cache.folder = DefaultAssetsCache() / "ropewalk";
  return QuantizedOnce(path, std::move(source), *options.quantize, threads, cache);
}

Status CheckDecoderSettings(const Checkpoint& model, const EngineOptions& options) {
  if (IsEncoder(model)) return OkStatus();
  return ReadModelConfig(model, options.rope, options.max_context).status();
}

StatusOr<std::shared_ptr<ServedModel>> ReadModel(const std::filesystem::path& path,
                                                 const ModelOptions& options,
                                                 EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(std::unique_ptr<Checkpoint> checkpoint, OpenCheckpoint(path));
  RW_RETURN_IF_ERROR(CheckDecoderSettings(*checkpoint, options.engine));
  // The tokenizer fails sooner than the weights, and its scratch memory is gone before they come.
  RW_ASSIGN_OR_RETURN(std::unique_ptr<Tokenizer> tokenizer, Tokenizer::Load(*checkpoint));
  ReturnFreedMemory();
  RW_ASSIGN_OR_RETURN(checkpoint, Converted(path, std::move(checkpoint), options));
  if (IsEncoder(*checkpoint)) {
    RW_ASSIGN_OR_RETURN(auto encoder, Encoder::Load(*checkpoint, options.engine, observer));
    return AssembleEncoder(ModelName(options), std::move(tokenizer), std::move(encoder));
  }
  RW_ASSIGN_OR_RETURN(auto engine, Engine::Load(*checkpoint, options.engine, observer));
  // On a small machine, the cache has to fit in what the plan keeps for the program.
  const size_t grammar_cache_bytes = options.engine.request_memory_bytes / 8;
  return AssembleModel(ModelName(options), std::move(tokenizer), std::move(engine),
                       grammar_cache_bytes);
}

}  // namespace

StatusOr<ModelHandle> LoadServedModel(const ModelOptions& options, EngineObserver* observer) {
  LogInfo("loading {}", options.source);
  HubOptions hub;
  hub.progress &= GetLogFormat() == LogFormat::kText;
  hub.cancelled = options.engine.abandon_load;
  hub.check = [&options](const Checkpoint& outline) {
    RW_RETURN_IF_ERROR(CheckDecoderSettings(outline, options.engine));
    return Tokenizer::Load(outline).status();
  };
  RW_ASSIGN_OR_RETURN(const FoundModel found, ResolveModel(options.source, hub));
  if (!found.commit.empty()) LogInfo("{} is at commit {}", options.source, found.commit);

  const Clock::time_point start = Clock::now();
  RW_ASSIGN_OR_RETURN(std::shared_ptr<ServedModel> model, ReadModel(found.path, options, observer));
  model->commit = found.commit;
  ReturnFreedMemory();

  const EngineInfo& info = model->info();
  LogInfo("loaded {} in {:.1f} s: {}, {} MiB of weights, context {}, {} KV cache of {} tokens",
          model->name, std::chrono::duration<double>(Clock::now() - start).count(),
          info.architecture, info.weight_bytes >> 20, info.max_context, Info(info.kv_type).name,
          info.kv_cache_tokens);
  LogInfo("running on {} ({}) with {} threads", info.device, info.device_name, info.threads);
  return model;
}

std::optional<ModelJob> PeekAtJob(const ModelOptions& options) {
  const StatusOr<FoundModel> found = ResolveModel(options.source, {.offline = true});
  if (!found.ok()) return std::nullopt;
  const StatusOr<std::unique_ptr<Checkpoint>> checkpoint = OpenCheckpoint(found->path);
  if (!checkpoint.ok()) return std::nullopt;
  const StatusOr<EmbeddingUsage> usage = EmbeddingUsage::Read(**checkpoint);
  return usage.ok() ? std::optional(usage->made_for) : std::nullopt;
}

}  // namespace ropewalk
