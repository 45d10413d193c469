// Writes GGUF version 3.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

// Told how many bytes of tensor data are written, out of how many. An error ends the write.
using WriteProgress = std::function<Status(int64_t done, int64_t total)>;

// Writes `metadata` and the tensors of `source` as one file, which appears whole or not at all.
Status WriteGguf(const std::filesystem::path& path, const Metadata& metadata,
                 const Checkpoint& source, const WriteProgress& progress = {});

}  // namespace ropewalk
