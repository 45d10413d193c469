// The part of one GGUF file that comes before the tensor data.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/formats/file.h"
#include "runtime/formats/metadata.h"
#include "runtime/formats/tensor_file.h"

namespace ropewalk {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr int64_t kGgufDefaultAlignment = 32;
inline constexpr int64_t kMaxGgufHeaderBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxGgufKeys = 4096;
inline constexpr int64_t kMaxGgufStrings = 8'000'000;

// GGUF numbers its scalar types in MetadataValue's order, with this number put in for arrays.
inline constexpr uint32_t kGgufArrayType = 9;
inline constexpr size_t kGgufScalarTypes = std::variant_size_v<MetadataValue> / 2;

inline int64_t AlignUp(int64_t offset, int64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

struct GgufHeader {
  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

// `file` may be only the start of a file of `whole_size` bytes. If the header goes on past that
// start, the error is kOutOfRange.
StatusOr<GgufHeader> ReadGgufHeader(const File& file, int64_t whole_size);

}  // namespace ropewalk
