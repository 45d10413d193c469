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
};

StatusOr<const Architecture*> FindArchitecture(std::string_view name);

StatusOr<std::unique_ptr<Model>> LoadModel(const ModelConfig& config, WeightStore& store);

std::unique_ptr<Model> BuildGpt2(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildLlama(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildPhi3(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildQwen2(const ModelConfig& config, const WeightScope& root);
std::unique_ptr<Model> BuildQwen3(const ModelConfig& config, const WeightScope& root);

}  // namespace ropewalk
