// Writes GGUF version 3.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

// Told how many bytes of tensor data are written, out of how many. An error ends the write.
using WriteProgress = std::function<Status(int64_t done, int64_t total)>;

// These keys describe how the source lay in its files, and would be untrue of the new one.
inline bool IsLayoutKey(std::string_view key) {
  return key == "general.alignment" || key.starts_with("split.");
}

// Writes the other `metadata` and the tensors of `source` as one file, which appears whole or not
// at all.
Status WriteGguf(const std::filesystem::path& path, const Metadata& metadata,
                 const Checkpoint& source, const WriteProgress& progress = {});

}  // namespace ropewalk
