// The weights of a Hugging Face folder, as they are stored.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::formats {

inline constexpr std::string_view kSafetensorsFile = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";
inline constexpr int64_t kMaxSafetensorsHeaderBytes = 16 << 20;

struct Safetensors {
  struct Tensor : StoredTensor {
    size_t file = 0;
  };

  std::vector<File> files;
  std::map<std::string, Tensor> tensors;
};

// Tensors whose names `skip` accepts are left out, and may be of any type.
StatusOr<Safetensors> OpenSafetensors(const std::filesystem::path& folder,
                                      const std::function<bool(std::string_view)>& skip);

// The files that a folder's index names, each once. They all lie in the folder itself.
StatusOr<std::vector<std::string>> ReadShardNames(const std::filesystem::path& folder);

}  // namespace ropewalk::formats
