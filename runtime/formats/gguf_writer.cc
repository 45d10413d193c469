#include "runtime/formats/gguf.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <vector>

#include "base/file.h"
#include "kernels/numeric/math.h"

namespace ropewalk::formats {
namespace {

constexpr int64_t kChunkBytes = 4 << 20;

template <typename T>
void Put(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    Put<uint64_t>(out, value.size());
    out += value;
  } else if constexpr (kIsArray<T>) {
    Put<uint64_t>(out, value.size());
    for (const auto& item : value) Put<typename T::value_type>(out, item);
  } else {
    out.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
}

void PutValue(std::string& out, const MetadataValue& value) {
  if (value.index() >= kGgufScalarTypes) Put(out, kGgufArrayType);
  const size_t scalar = value.index() % kGgufScalarTypes;
  Put<uint32_t>(out, scalar < kGgufArrayType ? scalar : scalar + 1);
  std::visit([&out](const auto& held) { Put(out, held); }, value);
}

std::string Header(const Metadata& metadata, std::span<const TensorInfo> tensors) {
  std::string out(kGgufMagic);
  Put<uint32_t>(out, 3);
  Put<uint64_t>(out, tensors.size());
  Put<uint64_t>(out, std::ranges::count_if(metadata.entries(), [](const Metadata::Entry& entry) {
                  return !IsLayoutKey(entry.first);
                }));
  for (const auto& [key, value] : metadata.entries()) {
    if (IsLayoutKey(key)) continue;
    Put(out, key);
    PutValue(out, value);
  }
  int64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    Put(out, tensor.name);
    Put<uint32_t>(out, tensor.shape.size());
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(),
                  [&out](int64_t size) { Put(out, size); });
    Put(out, tensor.type);
    Put(out, offset);
    offset += RoundUp(tensor.bytes(), kGgufDefaultAlignment);
  }
  return out;
}

Status Pad(File& file) {
  return file.Append(
      std::vector<std::byte>(RoundUp(file.size(), kGgufDefaultAlignment) - file.size()));
}

Status WriteTensors(const Checkpoint& source, const WriteProgress& progress, File& file) {
  int64_t done = 0;
  int64_t total = 0;
  for (const TensorInfo& tensor : source.tensors()) total += tensor.bytes();
  std::vector<std::byte> chunk;
  for (const TensorInfo& tensor : source.tensors()) {
    const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
    const int64_t step = std::max<int64_t>(kChunkBytes / row_bytes, 1);
    for (int64_t row = 0; row < tensor.rows(); row += step) {
      chunk.resize(std::min(step, tensor.rows() - row) * row_bytes);
      RW_RETURN_IF_ERROR(source.ReadRows(tensor, row, chunk));
      RW_RETURN_IF_ERROR(file.Append(chunk));
      done += std::ssize(chunk);
      if (progress) RW_RETURN_IF_ERROR(progress(done, total));
    }
    RW_RETURN_IF_ERROR(Pad(file));
  }
  return OkStatus();
}

}  // namespace

Status WriteGguf(const std::filesystem::path& path, const Metadata& metadata,
                 const Checkpoint& source, const WriteProgress& progress) {
  const std::string header = Header(metadata, source.tensors());
  return ReplaceFile(path, [&](File& file) {
    RW_RETURN_IF_ERROR(file.Append(std::as_bytes(std::span(header))));
    RW_RETURN_IF_ERROR(Pad(file));
    return WriteTensors(source, progress, file);
  });
}

}  // namespace ropewalk::formats
