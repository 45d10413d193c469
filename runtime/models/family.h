// What a family of models gives. It keeps its settings and the names of its tensors to itself.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/models/hf_builder.h"
#include "runtime/models/model.h"

namespace ropewalk::models {

// One way in which a config.json names the family.
struct HfClass {
  const char* model_type;
  const char* class_name;
  const char* bare_class_name;  // without the head
  void (*translate)(HfBuilder& out);
  // The text model of a multimodal checkpoint is described by its text_config.
  bool multimodal = false;
};

struct Family {
  std::string_view architecture;  // in GGUF
  // Leaves errors in the settings. The architecture, `causal` and the needs are then filled in.
  ModelConfig (*read)(ModelSettings& settings);
  std::vector<HfClass> classes;
  // Adds what a folder's other files say.
  Status (*read_folder)(const std::filesystem::path& folder,
                        formats::HfModel& model) = ReadDecoderFolder;
  // It never generates. It has too many classes to list, so `translate` judges their names.
  bool encoder = false;
};

std::span<const Family* const> AllFamilies();

}  // namespace ropewalk::models
