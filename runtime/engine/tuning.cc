#include "runtime/engine/tuning.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <system_error>
#include <vector>

#include "base/file.h"
#include "base/json.h"
#include "base/log.h"

namespace ropewalk::engine {
namespace {

namespace fs = std::filesystem;
using kernels::ProductShape;

// More than a card's cache holds, so that weights come from its memory as they do in a step.
constexpr int64_t kTimedBytes = 192 << 20;
constexpr int64_t kMostOutputBytes = 64 << 20;
constexpr int kRounds = 3;
// Another tiling must beat the default by more than the noise.
constexpr double kMargin = 0.97;
constexpr int64_t kMaxFileBytes = 1 << 20;

using Choices = std::map<std::string, int>;

std::string NameOf(const ProductShape& shape) {
  return fmt::format("{}{} {}x{} by {}", Info(shape.type).name, shape.rounded ? " rounded" : "",
                     shape.rows, shape.columns, shape.tokens);
}

fs::path FileOf(const kernels::Backend& backend, const fs::path& folder) {
  const std::string card =
      fmt::format("{} {} {}", backend.info().name, ROPEWALK_VERSION, backend.tilings());
  return folder / fmt::format("tilings-{:016x}.json", XXH3_64bits(card.data(), card.size()));
}

// No choice can change a bit, so a damaged file costs only the time to tune again.
Choices ReadChoices(const fs::path& path, int tilings) {
  const JsonDocument file(ReadWholeFile(path, kMaxFileBytes).value_or(""));
  Choices choices;
  for (const auto& [name, value] : file.root().Members()) {
    const int tiling = value.Int().value_or(-1);
    if (tiling >= 0 && tiling < tilings) choices.emplace(name, tiling);
  }
  return choices;
}

void WriteChoices(const fs::path& path, const Choices& choices) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const std::string text = JsonTree(choices).dump(1);
  const Status written =
      ReplaceFile(path, [&](File& file) { return file.Append(std::as_bytes(std::span(text))); });
  if (!written.ok()) LogWarning("the tuning is not kept for the next start: {}", Message(written));
}

// The matrices that each shape is timed on.
std::map<ProductShape, std::vector<const Matrix*>> ShapesOf(std::span<const Matrix> matrices,
                                                            const TuningOptions& options) {
  std::map<ProductShape, std::vector<const Matrix*>> shapes;
  for (const Matrix& matrix : matrices) {
    if (int64_t{matrix.rows} * matrix.columns < options.least_weights) continue;
    if (!InputForms().Add(matrix).any()) continue;
    const int64_t most_tokens =
        std::min<int64_t>({ProductShape::kMostTokens, 2 * options.max_tokens - 1,
                           kMostOutputBytes / int64_t{sizeof(float)} / matrix.rows});
    for (int tokens = ProductShape::kLeastTokens; tokens <= most_tokens; tokens *= 2) {
      std::vector<const Matrix*>& timed = shapes[ProductShape::Of(matrix, tokens)];
      if (std::ssize(timed) * matrix.rows * RowBytes(matrix.type, matrix.columns) < kTimedBytes) {
        timed.push_back(&matrix);
      }
    }
  }
  return shapes;
}

StatusOr<int> QuickestTiling(kernels::Backend& backend, const ProductShape& shape,
                             std::span<const Matrix* const> matrices,
                             const TuningOptions& options) {
  const int tokens = std::min(shape.tokens, options.max_tokens);
  const int64_t input_floats = tokens * Rows::Stride(shape.columns);
  const int64_t floats = input_floats + tokens * Rows::Stride(shape.rows);
  RW_ASSIGN_OR_RETURN(const Buffer memory, backend.Allocate(floats * int64_t{sizeof(float)}));
  const Rows x = {reinterpret_cast<float*>(memory.get()), tokens, shape.columns};
  const Rows out = {x.data + input_floats, tokens, shape.rows};
  // Zeros would run faster than real values, so the input is some of the weights.
  std::vector<int32_t> ids(tokens);
  for (int i = 0; i < tokens; ++i) ids[i] = i % shape.rows;
  backend.Embed(*matrices[0], ids, /*add=*/false, x);
  RW_RETURN_IF_ERROR(backend.EndStep());

  std::vector<Clock::duration> times(backend.tilings(), Clock::duration::max());
  for (int round = 0; round < kRounds; ++round) {
    for (int tiling = 0; tiling < backend.tilings(); ++tiling) {
      backend.UseTiling(shape, tiling);
      for (const Matrix* matrix : matrices) backend.MatMul(x, {{{matrix, nullptr, out}}});
      const Clock::time_point start = options.now();
      RW_RETURN_IF_ERROR(backend.EndStep());
      times[tiling] = std::min(times[tiling], options.now() - start);
    }
  }
  const auto quickest = std::ranges::min_element(times);
  return *quickest < kMargin * times[0] ? static_cast<int>(quickest - times.begin()) : 0;
}

}  // namespace

Status TuneProducts(kernels::Backend& backend, std::span<const Matrix> matrices,
                    const TuningOptions& options) {
  if (backend.tilings() == 1) return OkStatus();
  const fs::path path = FileOf(backend, options.folder);
  Choices choices = options.folder.empty() ? Choices() : ReadChoices(path, backend.tilings());
  const Clock::time_point start = options.now();
  int timed = 0;
  for (const auto& [shape, examples] : ShapesOf(matrices, options)) {
    const std::string name = NameOf(shape);
    if (!choices.contains(name)) {
      if (options.now() - start > options.time_limit) continue;
      const StatusOr<int> quickest = QuickestTiling(backend, shape, examples, options);
      if (absl::IsResourceExhausted(quickest.status())) continue;
      RW_RETURN_IF_ERROR(quickest.status());
      choices[name] = *quickest;
      ++timed;
    }
    backend.UseTiling(shape, choices[name]);
  }
  if (timed == 0) return OkStatus();
  LogInfo("tuned {} products for {} in {:.1f} s", timed, backend.info().name,
          std::chrono::duration<double>(options.now() - start).count());
  if (!options.folder.empty()) WriteChoices(path, choices);
  return OkStatus();
}

}  // namespace ropewalk::engine
