// Reads and writes GGUF files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/metadata.h"

namespace ropewalk::formats {

// A GGUF model, in one file or split over several.
inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr int64_t kGgufDefaultAlignment = 32;
inline constexpr int64_t kMaxGgufHeaderBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxGgufKeys = 4096;
inline constexpr int64_t kMaxGgufStrings = 8'000'000;

// GGUF numbers its scalar types in MetadataValue's order, with this number put in for arrays.
inline constexpr uint32_t kGgufArrayType = 9;
inline constexpr size_t kGgufScalarTypes = std::variant_size_v<MetadataValue> / 2;

// The part of one file that comes before the tensor data.
struct GgufHeader {
  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

// `file` may be only the start of a file of `whole_size` bytes. If the header goes on past that
// start, the error is kOutOfRange.
StatusOr<GgufHeader> ReadGgufHeader(const File& file, int64_t whole_size);

// The name of one part of a split model: STEM-00002-of-00003.gguf.
struct SplitName {
  static std::optional<SplitName> Parse(std::string_view name);
  std::string Part(int number) const;  // from 1

  std::string stem;
  int count = 0;
};

StatusOr<std::unique_ptr<Checkpoint>> OpenGguf(const std::filesystem::path& path);

// Writes GGUF version 3.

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

}  // namespace ropewalk::formats
