// An entry is NAME-SOURCE-OWN.gguf, of three hashes: of the model's path and the type, of the
// model's weights, and of the entry's own. Sizes and times prove nothing, since image builds and
// copies set them. A new entry replaces the others of its NAME.
#include "runtime/quantize/quantize.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/log.h"
#include "runtime/formats/gguf.h"

namespace ropewalk::quantize {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBytesPerRead = 4 << 20;

std::string HashName(const std::string& text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::vector<fs::path> ListFolder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

Status CheckCancelled(const QuantizeCache& cache) {
  return cache.cancelled && cache.cancelled() ? Cancelled("the load was abandoned") : OkStatus();
}

StatusOr<std::string> HashWeights(const formats::Checkpoint& checkpoint,
                                  const QuantizeCache& cache) {
  // Another release may quantize differently, and replicas must agree.
  uint64_t hash = XXH3_64bits(ROPEWALK_VERSION, sizeof(ROPEWALK_VERSION));
  std::vector<std::byte> bytes;
  for (const formats::TensorInfo& tensor : checkpoint.tensors()) {
    const std::string label = fmt::format("{} {}", tensor.name, Info(tensor.type).name);
    hash = XXH3_64bits_withSeed(label.data(), label.size(), hash);
    const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
    const int64_t rows_per_read = kBytesPerRead / std::max<int64_t>(row_bytes, 1) + 1;
    for (int64_t row = 0; row < tensor.rows(); row += rows_per_read) {
      RW_RETURN_IF_ERROR(CheckCancelled(cache));
      bytes.resize(std::min(rows_per_read, tensor.rows() - row) * row_bytes);
      RW_RETURN_IF_ERROR(checkpoint.ReadRows(tensor, row, bytes));
      hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
    }
  }
  return fmt::format("{:016x}", hash);
}

bool SameTensors(std::span<const formats::TensorInfo> a, std::span<const formats::TensorInfo> b) {
  return std::ranges::equal(a, b, [](const formats::TensorInfo& x, const formats::TensorInfo& y) {
    return x.name == y.name && x.type == y.type && x.shape == y.shape;
  });
}

struct Entry {
  std::unique_ptr<formats::Checkpoint> weights;
  fs::path path;  // that its contents call for
};

StatusOr<Entry> OpenEntry(const fs::path& path, const std::string& stem,
                          const formats::Checkpoint& expected, const QuantizeCache& cache) {
  RW_ASSIGN_OR_RETURN(std::unique_ptr<formats::Checkpoint> kept, formats::OpenGguf(path));
  std::vector<formats::Metadata::Entry> settings = expected.metadata().entries();
  std::erase_if(settings, [](const formats::Metadata::Entry& each) {
    return formats::IsLayoutKey(each.first);
  });
  if (!SameTensors(kept->tensors(), expected.tensors()) || kept->metadata().entries() != settings) {
    return DataLoss("{} is not of this model", path.string());
  }
  RW_ASSIGN_OR_RETURN(const std::string hash, HashWeights(*kept, cache));
  return Entry{std::move(kept), cache.folder / fmt::format("{}{}.gguf", stem, hash)};
}

// Null if there is none that is whole.
std::unique_ptr<formats::Checkpoint> FindEntry(const std::string& stem,
                                               const formats::Checkpoint& expected,
                                               const QuantizeCache& cache) {
  for (const fs::path& path : ListFolder(cache.folder)) {
    if (!path.filename().string().starts_with(stem) || path.extension() != ".gguf") continue;
    StatusOr<Entry> entry = OpenEntry(path, stem, expected, cache);
    if (entry.ok() && entry->path == path) return std::move(entry->weights);
  }
  return nullptr;
}

StatusOr<Entry> WriteEntry(const std::string& stem, const formats::Checkpoint& weights,
                           const QuantizeCache& cache) {
  std::error_code error;
  fs::create_directories(cache.folder, error);
  const fs::path unnamed = cache.folder / (stem + "new");
  RW_RETURN_IF_ERROR(formats::WriteGguf(unnamed, weights.metadata(), weights,
                                        [&](int64_t, int64_t) { return CheckCancelled(cache); }));
  RW_ASSIGN_OR_RETURN(Entry entry, OpenEntry(unnamed, stem, weights, cache));
  fs::rename(unnamed, entry.path, error);
  if (error) return Unavailable("cannot write {}: {}", entry.path.string(), error.message());
  return entry;
}

// Also removes what a killed process left half written.
void RemoveOtherStates(const fs::path& entry, const std::string& source_name) {
  for (const fs::path& other : ListFolder(entry.parent_path())) {
    std::error_code ignored;
    if (other != entry && other.filename().string().starts_with(source_name + "-")) {
      fs::remove(other, ignored);
    }
  }
}

}  // namespace

StatusOr<std::unique_ptr<formats::Checkpoint>> QuantizedOnce(
    const fs::path& path, std::unique_ptr<formats::Checkpoint> source, QuantPreset preset,
    int threads, const QuantizeCache& cache) {
  std::error_code ignored;
  const std::string source_name = HashName(
      fmt::format("{} {}", fs::weakly_canonical(path, ignored).string(), QuantPresetName(preset)));
  const formats::Checkpoint& stored = *source;
  std::unique_ptr<formats::Checkpoint> view = Quantized(std::move(source), preset, threads);
  if (SameTensors(stored.tensors(), view->tensors())) return view;
  RW_ASSIGN_OR_RETURN(const std::string source_hash, HashWeights(stored, cache));
  const std::string stem = fmt::format("{}-{}-", source_name, source_hash);
  if (std::unique_ptr<formats::Checkpoint> kept = FindEntry(stem, *view, cache)) {
    LogInfo("reading the {} weights kept in {}", QuantPresetName(preset), cache.folder.string());
    return kept;
  }

  LogInfo("converting the weights to {}", QuantPresetName(preset));
  StatusOr<Entry> written = WriteEntry(stem, *view, cache);
  if (written.ok()) {
    RemoveOtherStates(written->path, source_name);
    return std::move(written->weights);
  }
  if (absl::IsCancelled(written.status())) return written.status();
  // Our own write may have failed because another process finished first.
  if (std::unique_ptr<formats::Checkpoint> kept = FindEntry(stem, *view, cache)) return kept;
  LogWarning("the converted weights are not kept for the next start: {}",
             Message(written.status()));
  return view;
}

}  // namespace ropewalk::quantize
