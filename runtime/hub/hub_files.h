// Decides which of a repository's files make up the model.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk::hub {

struct HubId {
  std::string repo;      // owner/name
  std::string revision;  // a branch, a Git tag or a commit
  std::string tag;       // may be empty
};

StatusOr<HubId> ParseHubId(std::string_view text);

// What a folder may have beside its config and its weights.
std::span<const std::string_view> OptionalFolderFiles();

// Either list is empty.
struct ModelFiles {
  std::vector<std::string> gguf_parts;
  // The config, the tokenizer and the like, without the weights, which an index may have to name.
  std::vector<std::string> folder_files;
};

// Without a tag, safetensors win; then the only GGUF model, or else the one tagged Q4_K_M.
StatusOr<ModelFiles> ChooseModelFiles(const std::vector<std::string>& listing,
                                      const std::string& tag);

}  // namespace ropewalk::hub
