// The architectures that can be loaded, under their GGUF names.
#pragma once

#include <memory>
#include <string_view>

#include "base/status.h"
#include "runtime/models/config.h"
#include "runtime/models/model.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {

struct Architecture {
  std::string_view name;
  std::string_view epsilon_key;
  bool has_rope;
  // Errors are left in the store.
  std::unique_ptr<Model> (*build)(const ModelConfig& config, const WeightScope& root);
  // Reads what only this architecture has, after the usual settings. Optional.
  Status (*configure)(const ModelSettings& settings, ModelConfig& config) = nullptr;
  // Unless its files say otherwise, the last of this many layers does not slide. 0: all slide.
  int window_period = 0;
};

StatusOr<const Architecture*> FindArchitecture(std::string_view name);

StatusOr<std::unique_ptr<Model>> LoadModel(const ModelConfig& config, WeightStore& store);

Status ConfigureGemma3(const ModelSettings& settings, ModelConfig& config);
Status ConfigureGemma4(const ModelSettings& settings, ModelConfig& config);
Status ConfigureGptOss(const ModelSettings& settings, ModelConfig& config);
Status ConfigureQwen35(const ModelSettings& settings, ModelConfig& config);
Status ConfigureQwen35Moe(const ModelSettings& settings, ModelConfig& config);

std::unique_ptr<Model> BuildGemma(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildGpt2(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildGptOss(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildLlama(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildPhi3(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildQwen2(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildQwen3(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildQwen35(const ModelConfig& config, const WeightScope& root);

}  // namespace ropewalk
