#include "runtime/formats/safetensors.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <system_error>
#include <utility>

#include "runtime/formats/json_file.h"

namespace ropewalk::formats {
namespace {

using nlohmann::json;

StatusOr<std::vector<int64_t>> Sizes(const json& entry, const char* key, std::string_view name) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) {
    return InvalidArgument("{}: {} is missing or not a list", name, key);
  }
  std::vector<int64_t> sizes;
  for (const json& size : *list) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() >= uint64_t{1} << 62) {
      return InvalidArgument("{}: {} holds {:.40}, which is not a size", name, key, size.dump());
    }
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

StatusOr<TensorInfo> ReadInfo(const std::string& name, const json& entry, int64_t bytes) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) return InvalidArgument("{}: no dtype", name);
  const auto& type_name = dtype->get_ref<const std::string&>();
  // MXFP4's two parts. Only their sizes matter, so they pass for a run of 16-bit values.
  if (type_name == "U8" && (name.ends_with("_blocks") || name.ends_with("_scales")) &&
      bytes % 2 == 0) {
    TensorInfo pairs = {name, DType::kF16, {bytes / 2}};
    RW_RETURN_IF_ERROR(CheckShape(pairs));
    return pairs;
  }
  const auto type = std::ranges::find(AllDTypes(), type_name, &DTypeInfo::name);
  if (type == AllDTypes().end() || IsQuantized(type->type)) {
    return Unimplemented("{}: dtype {:.40} is not supported; F32, F16 and BF16 are", name,
                         type_name);
  }
  TensorInfo info{name, type->type};
  RW_ASSIGN_OR_RETURN(info.shape, Sizes(entry, "shape", name));
  RW_RETURN_IF_ERROR(CheckShape(info));
  if (info.bytes() != bytes) {
    return InvalidArgument("{}: {} of shape [{}] takes {} bytes, but data_offsets span {}", name,
                           type_name, fmt::join(info.shape, ", "), info.bytes(), bytes);
  }
  return info;
}

StatusOr<std::string> ReadHeaderText(const File& file) {
  RW_RETURN_IF_ERROR(CheckNotPlaceholder(file));
  uint64_t length = 0;
  RW_RETURN_IF_ERROR(file.ReadAt(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("the header's length is {} bytes; the limit is {}", length,
                           kMaxSafetensorsHeaderBytes);
  }
  std::string text(length, '\0');
  RW_RETURN_IF_ERROR(file.ReadAt(sizeof(length), std::as_writable_bytes(std::span(text))));
  return text;
}

StatusOr<std::vector<StoredTensor>> ReadTable(const File& file,
                                              const std::function<bool(std::string_view)>& skip) {
  RW_ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(file));
  RW_ASSIGN_OR_RETURN(const json header, ParseJson(text));
  if (!header.is_object()) return InvalidArgument("the header is not a JSON object");
  const int64_t data_start = sizeof(uint64_t) + text.size();
  int64_t data_end = data_start;
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") continue;
    if (name.size() > kMaxNameBytes) {
      return InvalidArgument("a tensor name has {} bytes; the limit is {}", name.size(),
                             kMaxNameBytes);
    }
    RW_ASSIGN_OR_RETURN(const std::vector<int64_t> range, Sizes(entry, "data_offsets", name));
    if (range.size() != 2) return InvalidArgument("{}: data_offsets is not a pair", name);
    data_end = std::max(data_end, data_start + range[1]);
    if (skip(name)) continue;
    RW_ASSIGN_OR_RETURN(TensorInfo info, ReadInfo(name, entry, range[1] - range[0]));
    tensors.push_back({std::move(info), data_start + range[0]});
  }
  RW_RETURN_IF_ERROR(CheckPlacement(tensors, file.size()));
  // Headers are padded with spaces, so a length that is slightly wrong shows only here.
  if (data_end != file.size()) {
    return DataLoss(
        "the file is truncated or corrupt: it has {} bytes, but its header describes {}",
        file.size(), data_end);
  }
  return tensors;
}

StatusOr<std::vector<std::string>> WeightFileNames(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (exists(folder / kSafetensorsFile, ignored)) return std::vector{std::string(kSafetensorsFile)};
  if (exists(folder / kSafetensorsIndex, ignored)) return ReadShardNames(folder);
  return NotFound(
      "{} has neither {} nor {}; other formats, such as pytorch_model.bin, are not read",
      folder.string(), kSafetensorsFile, kSafetensorsIndex);
}

}  // namespace

StatusOr<std::vector<std::string>> ReadShardNames(const std::filesystem::path& folder) {
  const std::string path = folder / kSafetensorsIndex;
  RW_ASSIGN_OR_RETURN(const json index, ReadJsonFile(path));
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    return InvalidArgument("{}: weight_map is missing or empty", path);
  }
  std::set<std::string> names;
  for (const json& shard : *map) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!name.ends_with(".safetensors") || name.find_first_of("/\0", 0, 2) != std::string::npos) {
      return InvalidArgument("{}: {:.200} does not name a safetensors file in the same folder",
                             path, shard.dump());
    }
    names.insert(name);
  }
  if (std::ssize(names) > kMaxModelFiles) {
    return InvalidArgument("{} names {} files; the limit is {}", path, names.size(),
                           kMaxModelFiles);
  }
  return std::vector(names.begin(), names.end());
}

StatusOr<Safetensors> OpenSafetensors(const std::filesystem::path& folder,
                                      const std::function<bool(std::string_view)>& skip) {
  RW_ASSIGN_OR_RETURN(const std::vector<std::string> names, WeightFileNames(folder));
  Safetensors all;
  for (const std::string& name : names) {
    const std::string path = folder / name;
    RW_ASSIGN_OR_RETURN(File file, File::Open(path));
    const StatusOr<std::vector<StoredTensor>> table = ReadTable(file, skip);
    RW_RETURN_IF_ERROR(WithContext(table.status(), path));
    for (const StoredTensor& tensor : *table) {
      if (!all.tensors.insert({tensor.info.name, {tensor, all.files.size()}}).second) {
        return InvalidArgument("{}: {} is in another shard too", path, tensor.info.name);
      }
    }
    if (std::ssize(all.tensors) > kMaxTensors) {
      return InvalidArgument("{} has more than {} tensors", folder.string(), kMaxTensors);
    }
    all.files.push_back(std::move(file));
  }
  return all;
}

}  // namespace ropewalk::formats
