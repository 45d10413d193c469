#include "runtime/models/architectures.h"

#include <string>

namespace ropewalk {
namespace {

constexpr std::string_view kRmsEpsilon = "attention.layer_norm_rms_epsilon";

constexpr Architecture kArchitectures[] = {
    {"gemma3", kRmsEpsilon, true, BuildGemma, ConfigureGemma3, /*window_period=*/6},
    {"gemma4", kRmsEpsilon, true, BuildGemma, ConfigureGemma4, /*window_period=*/6},
    {"gpt-oss", kRmsEpsilon, true, BuildGptOss, ConfigureGptOss, /*window_period=*/2},
    {"gpt2", "attention.layer_norm_epsilon", false, BuildGpt2},
    {"llama", kRmsEpsilon, true, BuildLlama},
    {"phi3", kRmsEpsilon, true, BuildPhi3},
    {"qwen2", kRmsEpsilon, true, BuildQwen2},
    {"qwen3", kRmsEpsilon, true, BuildQwen3},
    {"qwen3moe", kRmsEpsilon, true, BuildQwen3, ReadExperts},
    {"qwen35", kRmsEpsilon, true, BuildQwen35, ConfigureQwen35},
    {"qwen35moe", kRmsEpsilon, true, BuildQwen35, ConfigureQwen35Moe},
};

}  // namespace

StatusOr<const Architecture*> FindArchitecture(std::string_view name) {
  std::string names;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return &architecture;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", architecture.name);
  }
  return Unimplemented("architecture '{}' is not supported; these are: {}", name, names);
}

StatusOr<std::unique_ptr<Model>> LoadModel(const ModelConfig& config, WeightStore& store) {
  RW_ASSIGN_OR_RETURN(const Architecture* architecture, FindArchitecture(config.architecture));
  std::unique_ptr<Model> model = architecture->build(config, WeightScope(store));
  RW_RETURN_IF_ERROR(store.Finish());
  return model;
}

}  // namespace ropewalk
