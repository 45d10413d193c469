// An entry is SOURCE-STATE.gguf. SOURCE is a hash of the model's path and the type, and STATE one
// of its files' sizes and times. A new state replaces the old.
#include "runtime/formats/quantize_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/log.h"
#include "runtime/formats/gguf_reader.h"
#include "runtime/formats/gguf_writer.h"

namespace ropewalk {
namespace {

namespace fs = std::filesystem;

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

std::vector<fs::path> SourceFiles(const fs::path& path, const Checkpoint& source) {
  std::vector<fs::path> files;
  if (const std::optional<fs::path> folder = source.folder()) {
    files = ListFolder(*folder);
    std::erase_if(files, [](const fs::path& file) {
      return file.extension() != ".safetensors" && file.extension() != ".json";
    });
  } else if (const std::optional<SplitName> split = SplitName::Parse(path.filename().string())) {
    for (int part = 1; part <= split->count; ++part) {
      files.push_back(path.parent_path() / split->Part(part));
    }
  } else {
    files.push_back(path);
  }
  return files;
}

std::string SourceState(const fs::path& path, const Checkpoint& source) {
  // Another release may quantize differently, and replicas must agree.
  std::string state = ROPEWALK_VERSION;
  for (const fs::path& file : SourceFiles(path, source)) {
    std::error_code ignored;
    state += fmt::format("\n{} {} {}", fs::weakly_canonical(file, ignored).string(),
                         fs::file_size(file, ignored),
                         fs::last_write_time(file, ignored).time_since_epoch().count());
  }
  return state;
}

bool SameTensors(std::span<const TensorInfo> a, std::span<const TensorInfo> b) {
  return std::ranges::equal(a, b, [](const TensorInfo& x, const TensorInfo& y) {
    return x.name == y.name && x.type == y.type && x.shape == y.shape;
  });
}

std::unique_ptr<Checkpoint> OpenEntry(const fs::path& entry, const Checkpoint& expected) {
  StatusOr<std::unique_ptr<Checkpoint>> kept = OpenGguf(entry);
  if (!kept.ok() || !SameTensors((*kept)->tensors(), expected.tensors())) return nullptr;
  return *std::move(kept);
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

StatusOr<std::unique_ptr<Checkpoint>> QuantizedOnce(const fs::path& path,
                                                    std::unique_ptr<Checkpoint> source,
                                                    QuantPreset preset, int threads,
                                                    const QuantizeCache& cache) {
  std::error_code ignored;
  const std::string source_name = HashName(
      fmt::format("{} {}", fs::weakly_canonical(path, ignored).string(), QuantPresetName(preset)));
  const fs::path entry =
      cache.folder / fmt::format("{}-{}.gguf", source_name, HashName(SourceState(path, *source)));
  const std::span<const TensorInfo> stored = source->tensors();
  std::unique_ptr<Checkpoint> view = Quantized(std::move(source), preset, threads);
  if (SameTensors(stored, view->tensors())) return view;
  if (std::unique_ptr<Checkpoint> kept = OpenEntry(entry, *view)) {
    LogInfo("reading the {} weights kept in {}", QuantPresetName(preset), entry.string());
    return kept;
  }

  LogInfo("converting the weights to {}", QuantPresetName(preset));
  fs::create_directories(cache.folder, ignored);
  Status written = WriteGguf(entry, view->metadata(), *view, [&](int64_t, int64_t) {
    return cache.cancelled && cache.cancelled() ? Cancelled("the load was abandoned") : OkStatus();
  });
  if (absl::IsCancelled(written)) return written;
  // Our own write may have failed because another process finished first.
  if (std::unique_ptr<Checkpoint> kept = OpenEntry(entry, *view)) {
    RemoveOtherStates(entry, source_name);
    return kept;
  }
  LogWarning("the converted weights are not kept for the next start: {}", Message(written));
  return view;
}

}  // namespace ropewalk
