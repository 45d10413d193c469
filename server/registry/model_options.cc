#include "server/registry/model_options.h"

#include <filesystem>
#include <system_error>

#include "base/utf8.h"
#include "runtime/hub/hub_files.h"

namespace ropewalk {

// The default leaves out the folders above a local model.
std::string ModelName(const ModelOptions& options) {
  if (!options.name.empty()) return RepairUtf8(options.name);
  std::error_code error;
  std::filesystem::path path = options.source;
  const bool local = path.is_absolute() || path.extension() == ".gguf" || exists(path, error);
  if (!local) {
    // Pinning a revision does not change what clients ask for.
    const StatusOr<HubId> id = ParseHubId(options.source);
    return RepairUtf8(!id.ok() ? options.source
                               : id->repo + (id->tag.empty() ? "" : ":") + id->tag);
  }
  path = std::filesystem::absolute(path, error).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return RepairUtf8((path.extension() == ".gguf" ? path.stem() : path.filename()).string());
}

}  // namespace ropewalk
