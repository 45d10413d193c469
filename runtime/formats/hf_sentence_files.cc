#include "runtime/formats/hf_side_files.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/file.h"
#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/hf_config.h"
#include "runtime/formats/json_file.h"

namespace ropewalk::formats {
namespace {

constexpr int64_t kMaxModulesBytes = 1 << 20;
constexpr size_t kMaxModules = 64;

struct SentenceModule {
  std::string type;  // its class's name alone
  std::string folder;

  std::string File(std::string_view name) const { return fmt::format("{}/{}", folder, name); }
  bool has_settings() const { return type == "Pooling" || type == "Dense"; }
};

// Empty if there is no modules.json.
StatusOr<std::vector<SentenceModule>> ListModules(const std::filesystem::path& folder) {
  std::vector<SentenceModule> modules;
  const StatusOr<std::string> text = ReadSavedText(folder / kModulesFile, kMaxModulesBytes);
  if (absl::IsNotFound(text.status())) return modules;
  RW_RETURN_IF_ERROR(text.status());
  const StatusOr<nlohmann::json> list = ParseJson(*text);
  RW_RETURN_IF_ERROR(WithContext(list.status(), kModulesFile));
  if (!list->is_array() || list->size() > kMaxModules) {
    return InvalidArgument("{}: expected a list of at most {} modules", kModulesFile, kMaxModules);
  }
  for (const nlohmann::json& object : *list) {
    Status status;
    const HfConfig entry(object, status);
    const std::string type = entry.Text("type", "");
    const SentenceModule& module = modules.emplace_back(
        SentenceModule{type.substr(type.rfind('.') + 1), entry.Text("path", "")});
    if (module.has_settings() && !IsSafeFileName(module.File(kHfConfigFile))) {
      entry.Fail(InvalidArgument("{:.100} is outside the folder", module.File(kHfConfigFile)));
    }
    RW_RETURN_IF_ERROR(WithContext(status, kModulesFile));
  }
  return modules;
}

void ReadPooling(const HfConfig& config, HfModel& model) {
  constexpr std::pair<const char*, const char*> kFlags[] = {
      {"pooling_mode_cls_token", "cls"},
      {"pooling_mode_max_tokens", "max"},
      {"pooling_mode_mean_tokens", "mean"},
      {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
      {"pooling_mode_weightedmean_tokens", "weightedmean"},
      {"pooling_mode_lasttoken", "lasttoken"}};
  std::vector<std::string_view> modes;
  for (const auto& [key, name] : kFlags) {
    if (config.Flag(key, false)) modes.emplace_back(name);
  }
  if (modes.empty()) modes = {"mean"};
  const std::string mode = config.Text("pooling_mode", fmt::to_string(fmt::join(modes, " and ")));
  if (mode != "mean" && mode != "cls" && mode != "lasttoken" && mode != "max") {
    config.Fail(Unimplemented("pooling by {:.100} is not supported", mode));
  }
  model.Set(kPoolingKey, uint32_t{mode == "cls"         ? kGgufPoolFirst
                                  : mode == "lasttoken" ? kGgufPoolLast
                                                        : kGgufPoolMean});
  if (mode == "max") model.Set(kMaxPoolingKey, true);
  if (model.metadata.Find(model.Key(kPromptsKey)) != nullptr) {
    config.Allow("include_prompt", {"true"});
  }
}

void ReadDense(const HfConfig& config, const SentenceModule& module, HfModel& model) {
  const int index = static_cast<int>(model.module_weights.size());
  if (index == kMaxDenseLayers) {
    config.Fail(Unimplemented("there are more than {} Dense modules", kMaxDenseLayers));
  }
  config.Allow("use_residual", {"false"});
  for (const char* key : {"module_input_name", "module_output_name"}) {
    config.Allow(key, {R"("sentence_embedding")"});
  }
  const std::string activation = config.Text("activation_function", ".Tanh");
  if (activation.ends_with(".Tanh")) {
    model.Set(DenseTanhKey(index), true);
  } else if (!activation.ends_with(".Identity")) {
    config.Allow("activation_function", {});
  }
  model.module_weights.push_back(module.folder);
  model.tensors.push_back({module.File("linear.weight"), DenseName(index) + ".weight"});
  if (config.Flag("bias", true)) {
    model.tensors.push_back({module.File("linear.bias"), DenseName(index) + ".bias"});
  }
}

void ReadEncodeDefaults(const HfConfig& config, HfModel& model) {
  if (config.Has("truncate_dim")) model.Set(kDimensionsKey, config.Size("truncate_dim"));
  if (!config.Has("default_prompt_name")) return;
  const HfConfig named = config.Section("prompts");
  std::vector prompts = {named.Text(config.Text("default_prompt_name", "").c_str(), "")};
  if (prompts[0].empty()) return;
  for (const std::string& name : named.Keys()) {
    std::string prompt = named.Text(name.c_str(), "");
    if (!prompt.empty() && prompt != prompts[0]) prompts.push_back(std::move(prompt));
  }
  model.Set(kPromptsKey, std::move(prompts));
}

void CheckInputSettings(const HfConfig& config, const HfModel& model) {
  config.Allow("transformer_task", {R"("feature-extraction")"});
  config.Allow("processing_kwargs", {"{}"});
  // With this, a text goes through the chat template.
  config.Section("modality_config").Allow("message", {});
  if (!model.may_lowercase) config.Allow("do_lower_case", {"false"});
}

}  // namespace

StatusOr<std::vector<std::string>> ListModuleSettings(const std::filesystem::path& folder) {
  RW_ASSIGN_OR_RETURN(const std::vector<SentenceModule> modules, ListModules(folder));
  std::vector<std::string> files;
  for (const SentenceModule& module : modules) {
    if (module.has_settings()) files.push_back(module.File(kHfConfigFile));
  }
  return files;
}

Status ReadSentenceModules(const std::filesystem::path& folder, HfModel& model) {
  RW_ASSIGN_OR_RETURN(const std::vector<SentenceModule> modules, ListModules(folder));
  if (modules.empty()) return OkStatus();
  RW_RETURN_IF_ERROR(ReadOptionalConfig(folder, kSentenceModelFile, [&](const HfConfig& config) {
    ReadEncodeDefaults(config, model);
  }));
  bool pooled = false;
  bool normalized = false;
  for (const SentenceModule& module : modules) {
    if (module.type == "Transformer") continue;
    if (!module.has_settings() && module.type != "Normalize") {
      return Unimplemented("{}: module {:.100} is not supported", kModulesFile, module.type);
    }
    if (normalized || pooled == (module.type == "Pooling")) {
      return Unimplemented("{}: {} is out of order; expected Pooling, any Dense, and Normalize",
                           kModulesFile, module.type);
    }
    pooled = true;
    normalized = module.type == "Normalize";
    if (normalized) continue;
    RW_RETURN_IF_ERROR(ReadConfig(folder, module.File(kHfConfigFile), [&](const HfConfig& config) {
      module.type == "Pooling" ? ReadPooling(config, model) : ReadDense(config, module, model);
    }));
  }
  model.Set(kNormalizeKey, normalized);
  return ReadOptionalConfig(folder, kSentenceInputFile,
                            [&](const HfConfig& config) { CheckInputSettings(config, model); });
}

Status ReadInputLimit(const std::filesystem::path& folder, HfModel& model) {
  const auto read = [&](std::string_view file, const char* key) {
    return ReadOptionalConfig(folder, file, [&](const HfConfig& config) {
      // A tokenizer with no limit has an enormous one.
      if (config.Positive(key, 1e30F) < 1e9F) model.Set(kMaxInputKey, config.Size(key));
    });
  };
  RW_RETURN_IF_ERROR(read("tokenizer_config.json", "model_max_length"));
  return read(kSentenceInputFile, "max_seq_length");
}

}  // namespace ropewalk::formats
