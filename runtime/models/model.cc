#include "runtime/models/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "runtime/models/family.h"

namespace ropewalk::models {
namespace {

StatusOr<const Family*> FamilyOf(const formats::Checkpoint& checkpoint) {
  RW_ASSIGN_OR_RETURN(const auto name, checkpoint.metadata().GetString("general.architecture"));
  std::vector<std::string_view> names;
  for (const Family* family : AllFamilies()) {
    if (family->architecture == name) return family;
    names.push_back(family->architecture);
  }
  return Unimplemented("architecture '{}' is not supported; these are: {}", name,
                       fmt::join(names, ", "));
}

}  // namespace

StatusOr<ModelConfig> ReadModelConfig(const formats::Checkpoint& checkpoint,
                                      const ModelChoices& choices) {
  // An adapter's file has the architecture of the model that it is for.
  RW_ASSIGN_OR_RETURN(const auto kind, checkpoint.metadata().GetString("general.type", "model"));
  if (kind != "model") {
    return Unimplemented("general.type is \"{:.40}\", but only a whole model can be loaded", kind);
  }
  RW_ASSIGN_OR_RETURN(const Family* family, FamilyOf(checkpoint));
  ModelSettings settings(checkpoint, family->architecture, choices);
  ModelConfig config = family->read(settings);
  RW_RETURN_IF_ERROR(settings.status());

  nn::WeightStore plan(checkpoint);
  config.build(nn::WeightScope(plan));
  RW_RETURN_IF_ERROR(plan.needs().Check());
  config.architecture = family->architecture;
  config.needs = plan.needs();
  config.causal = std::ranges::all_of(config.needs.caches(), &nn::Paged::causal);
  return config;
}

StatusOr<ModelJob> ReadModelJob(const formats::Checkpoint& checkpoint) {
  RW_ASSIGN_OR_RETURN(const auto name, checkpoint.metadata().GetString("general.architecture"));
  const StatusOr<const Family*> family = FamilyOf(checkpoint);
  ModelSettings settings(checkpoint, name);
  const ModelJob job = EmbeddingUsage::Read(settings, family.ok() && (*family)->encoder).made_for;
  RW_RETURN_IF_ERROR(settings.status());
  return job;
}

StatusOr<std::unique_ptr<Model>> LoadModel(const ModelConfig& config, nn::WeightStore& store) {
  std::unique_ptr<Model> model = config.build(nn::WeightScope(store));
  RW_RETURN_IF_ERROR(store.Finish());
  if (config.needs.Covers(store.needs())) return model;
  return Internal("the layers of this {} model are not those planned for", config.architecture);
}

}  // namespace ropewalk::models
