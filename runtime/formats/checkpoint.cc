#include "runtime/formats/checkpoint.h"

#include <system_error>

#include "runtime/formats/gguf_reader.h"
#include "runtime/formats/hf_architectures.h"
#include "runtime/formats/hf_checkpoint.h"

namespace ropewalk {

StatusOr<std::unique_ptr<Checkpoint>> OpenCheckpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) {
    if (!exists(path / kHfConfigFile, ignored)) {
      RW_RETURN_IF_ERROR(RefuseAdapter(path));
      return NotFound("{} has no {}; give a Hugging Face folder, or the path of a GGUF file",
                      path.string(), kHfConfigFile);
    }
    return OpenHfFolder(path);
  }
  if (path.extension() != ".safetensors" && path.filename() != kHfConfigFile) return OpenGguf(path);

  // A file that is certain to be part of its folder's model stands for the folder.
  const std::string name = path.filename();
  if (!exists(path, ignored)) return NotFound("{} does not exist", path.string());
  if (name != kHfConfigFile && name != "model.safetensors" && !name.starts_with("model-0")) {
    return InvalidArgument("{}: give the folder that holds {} and model.safetensors", path.string(),
                           kHfConfigFile);
  }
  return OpenHfFolder(path.has_parent_path() ? path.parent_path() : ".");
}

}  // namespace ropewalk
