#include "runtime/models/model.h"

#include <fmt/format.h>
#include <strings.h>

#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "runtime/formats/gguf.h"
#include "runtime/formats/json_file.h"
#include "runtime/models/family.h"

namespace ropewalk::models {
namespace {

// PEFT's files, which transformers would apply.
Status RefuseAdapter(const std::filesystem::path& folder) {
  if (std::error_code ignored; !exists(folder / formats::kAdapterConfigFile, ignored))
    return OkStatus();
  return Unimplemented(
      "{} has {}, but adapters are not supported; merge it with PEFT's merge_and_unload(), or "
      "remove that file to serve the weights without it",
      folder.string(), formats::kAdapterConfigFile);
}

bool NamesClass(const formats::HfConfig& config, const char* name) {
  const std::vector<std::string> classes = config.Texts("architectures");
  return !classes.empty() && strcasecmp(classes[0].c_str(), name) == 0;
}

// Either name may be missing, but those that are given must agree.
StatusOr<std::pair<const Family*, const HfClass*>> FindHfClass(const formats::HfConfig& config) {
  const std::string type = config.Text("model_type", "");
  const std::vector<std::string> classes = config.Texts("architectures");
  if (type.empty() && classes.empty()) {
    return InvalidArgument("there is neither a model_type nor a list of architectures");
  }
  std::vector<std::string_view> supported;
  for (const Family* family : AllFamilies()) {
    for (const HfClass& row : family->classes) {
      const bool named = classes.empty() || NamesClass(config, row.class_name) ||
                         NamesClass(config, row.bare_class_name);
      if (type == row.model_type ? named || family->encoder : type.empty() && named) {
        return std::pair(family, &row);
      }
      supported.emplace_back(row.class_name);
    }
  }
  return Unimplemented(
      "architecture {:.100} (model_type \"{:.100}\") is not supported; the supported ones are {}",
      classes.empty() ? type : classes[0], type, fmt::join(supported, ", "));
}

}  // namespace

StatusOr<formats::HfModel> ReadHfModel(const std::filesystem::path& folder,
                                       bool has_prediction_head) {
  RW_RETURN_IF_ERROR(RefuseAdapter(folder));
  const std::string path = folder / formats::kHfConfigFile;
  RW_ASSIGN_OR_RETURN(const nlohmann::json object, formats::ReadJsonFile(path));
  Status status;
  const formats::HfConfig config(object, status);
  const auto found = FindHfClass(config);
  status.Update(found.status());
  RW_RETURN_IF_ERROR(WithContext(status, path));

  const auto& [family, row] = *found;
  HfBuilder out = {.whole = config,
                   .config = row->multimodal ? config.Section("text_config") : config,
                   .has_prediction_head = has_prediction_head,
                   .model = {.architecture = family->architecture,
                             .is_bare = NamesClass(config, row->bare_class_name)}};
  row->translate(out);
  RW_RETURN_IF_ERROR(WithContext(status, path));
  RW_RETURN_IF_ERROR(family->read_folder(folder, out.model));
  return std::move(out.model);
}

StatusOr<std::unique_ptr<formats::Checkpoint>> OpenCheckpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) {
    if (!exists(path / formats::kHfConfigFile, ignored)) {
      RW_RETURN_IF_ERROR(RefuseAdapter(path));
      return NotFound("{} has no {}; give a Hugging Face folder, or the path of a GGUF file",
                      path.string(), formats::kHfConfigFile);
    }
    return formats::OpenHfFolder(path, ReadHfModel);
  }
  if (path.extension() != ".safetensors" && path.filename() != formats::kHfConfigFile)
    return formats::OpenGguf(path);

  // A file that is certain to be part of its folder's model stands for the folder.
  const std::string name = path.filename();
  if (!exists(path, ignored)) return NotFound("{} does not exist", path.string());
  if (name != formats::kHfConfigFile && name != "model.safetensors" &&
      !name.starts_with("model-0")) {
    return InvalidArgument("{}: give the folder that holds {} and model.safetensors", path.string(),
                           formats::kHfConfigFile);
  }
  return formats::OpenHfFolder(path.has_parent_path() ? path.parent_path() : ".", ReadHfModel);
}

}  // namespace ropewalk::models
