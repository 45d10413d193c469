#include "server/registry/model_options.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "runtime/hub/hub.h"
#include "runtime/models/model.h"
#include "runtime/quantize/quantize.h"
#include "runtime/text/chat/template_probes.h"
#include "runtime/text/grammar/json.h"

namespace ropewalk::server::registry {
namespace {

std::optional<std::filesystem::path> CacheFolder(const ModelOptions& options) {
  if (!options.quantize_cache || !options.quantize_cache->empty()) return options.quantize_cache;
  return hub::DefaultAssetsCache() / "ropewalk";
}

StatusOr<std::unique_ptr<formats::Checkpoint>> Converted(
    const std::filesystem::path& path, std::unique_ptr<formats::Checkpoint> source,
    const ModelOptions& options) {
  if (!options.quantize) return source;
  const int threads = options.engine.threads > 0 ? options.engine.threads : UsableCores();
  const std::optional<std::filesystem::path> folder = CacheFolder(options);
  if (!folder) return quantize::Quantized(std::move(source), *options.quantize, threads);
  const quantize::QuantizeCache cache = {*folder, options.engine.abandon_load};
  return quantize::QuantizedOnce(path, std::move(source), *options.quantize, threads, cache);
}

StatusOr<chat::ChatTemplate> ReadTemplateFile(
    const std::string& path, chat::ChatTemplate::SpecialTokens special_tokens = {}) {
  const auto read = [&]() -> StatusOr<chat::ChatTemplate> {
    RW_ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(path, text::kMaxTemplateFileBytes));
    RW_ASSIGN_OR_RETURN(std::string source, DecodeSavedText(bytes));
    // Blank lines that an editor leaves after the last tag would end every prompt.
    const size_t end = source.find_last_not_of(" \t\n") + 1;
    if (std::string_view(source).substr(0, end).ends_with("%}")) source.resize(end);
    // As a template, a chat_template.json would put its own syntax into every prompt.
    if (grammar::ParseJson(source, "it").ok()) {
      return InvalidArgument("it is JSON; save the template's own text as the file");
    }
    RW_ASSIGN_OR_RETURN(chat::ChatTemplate parsed,
                        chat::ChatTemplate::Parse(source, special_tokens));
    if (!chat::IgnoresMessages(parsed)) return parsed;
    return InvalidArgument("it does not show a chat's messages; it must be a Jinja chat template");
  };
  StatusOr<chat::ChatTemplate> parsed = read();
  RW_RETURN_IF_ERROR(WithContext(parsed.status(), "--chat-template " + path));
  return parsed;
}

StatusOr<GenerationSettings> ReadSettings(const ModelOptions& options,
                                          const formats::Metadata& metadata,
                                          const text::Tokenizer& tokenizer) {
  // On a small machine, the cache has to fit in what the plan keeps for the program.
  GenerationSettings settings{.grammar_cache_bytes =
                                  static_cast<size_t>(options.engine.request_memory_bytes / 8)};
  if (!options.chat_template.empty()) {
    RW_ASSIGN_OR_RETURN(settings.chat_template,
                        ReadTemplateFile(options.chat_template, tokenizer.template_tokens()));
  }
  RW_ASSIGN_OR_RETURN(settings.sampling_defaults,
                      ResolveSamplingDefaults(options.sampling_defaults, metadata));
  if (const std::string text = settings.sampling_defaults.ToString(); !text.empty()) {
    LogInfo("sampling defaults: {}", text);
  }
  return settings;
}

StatusOr<models::ModelConfig> ReadConfigFor(const formats::Checkpoint& model,
                                            const engine::EngineOptions& options) {
  return models::ReadModelConfig(model, {options.rope, options.max_context});
}

StatusOr<std::shared_ptr<ServedModel>> ReadModel(const std::filesystem::path& path,
                                                 const ModelOptions& options,
                                                 engine::EngineObserver* observer) {
  RW_ASSIGN_OR_RETURN(std::unique_ptr<formats::Checkpoint> checkpoint,
                      models::OpenCheckpoint(path));
  RW_ASSIGN_OR_RETURN(const models::ModelConfig config, ReadConfigFor(*checkpoint, options.engine));
  // The tokenizer fails sooner than the weights, and its scratch memory is gone before they come.
  RW_ASSIGN_OR_RETURN(std::unique_ptr<text::Tokenizer> tokenizer,
                      text::Tokenizer::Load(*checkpoint));
  ReturnFreedMemory();
  RW_ASSIGN_OR_RETURN(GenerationSettings settings,
                      ReadSettings(options, checkpoint->metadata(), *tokenizer));
  RW_ASSIGN_OR_RETURN(checkpoint, Converted(path, std::move(checkpoint), options));
  engine::EngineOptions engine_options = options.engine;
  engine_options.tuning_folder = CacheFolder(options).value_or("");
  RW_ASSIGN_OR_RETURN(auto engine, engine::Engine::Load(*checkpoint, engine_options, observer));
  if (!config.causal)
    return AssembleEncoder(ModelName(options), std::move(tokenizer), std::move(engine));
  return AssembleModel(ModelName(options), std::move(tokenizer), std::move(engine),
                       std::move(settings));
}

}  // namespace

StatusOr<ModelHandle> LoadServedModel(const ModelOptions& options,
                                      engine::EngineObserver* observer) {
  LogInfo("loading {}", options.source);
  // A mistake in it should not wait for a download.
  if (!options.chat_template.empty()) {
    RW_RETURN_IF_ERROR(ReadTemplateFile(options.chat_template).status());
  }
  hub::HubOptions hub;
  hub.progress &= GetLogFormat() == LogFormat::kText;
  hub.cancelled = options.engine.abandon_load;
  hub.check = [&options](const formats::Checkpoint& outline) {
    RW_RETURN_IF_ERROR(ReadConfigFor(outline, options.engine).status());
    RW_RETURN_IF_ERROR(
        ResolveSamplingDefaults(options.sampling_defaults, outline.metadata()).status());
    return text::Tokenizer::Load(outline).status();
  };
  RW_ASSIGN_OR_RETURN(const hub::FoundModel found, hub::ResolveModel(options.source, hub));
  if (!found.commit.empty()) LogInfo("{} is at commit {}", options.source, found.commit);

  const Clock::time_point start = Clock::now();
  RW_ASSIGN_OR_RETURN(std::shared_ptr<ServedModel> model, ReadModel(found.path, options, observer));
  model->commit = found.commit;
  ReturnFreedMemory();

  const engine::EngineInfo& info = model->info();
  LogInfo("loaded {} in {:.1f} s: {}, {} MiB of weights, context {}, {} KV cache of {} tokens",
          model->name, std::chrono::duration<double>(Clock::now() - start).count(),
          info.architecture, info.weight_bytes >> 20, info.max_context, Info(info.kv_type).name,
          info.kv_cache_tokens);
  LogInfo("running on {} ({}) with {} threads", info.device, info.device_name, info.threads);
  return model;
}

std::optional<models::ModelJob> PeekAtJob(const ModelOptions& options) {
  const StatusOr<hub::FoundModel> found = hub::ResolveModel(options.source, {.offline = true});
  if (!found.ok()) return std::nullopt;
  const StatusOr<std::unique_ptr<formats::Checkpoint>> checkpoint =
      models::OpenCheckpoint(found->path);
  if (!checkpoint.ok()) return std::nullopt;
  const StatusOr<models::ModelJob> job = models::ReadModelJob(**checkpoint);
  return job.ok() ? std::optional(*job) : std::nullopt;
}

}  // namespace ropewalk::server::registry
