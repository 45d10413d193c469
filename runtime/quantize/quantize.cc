#include "runtime/quantize/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cmath>
#include <limits>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "kernels/quant/codec.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::quantize {
namespace {

struct Preset {
  QuantPreset preset;
  std::string_view name;
  DType base;
};

constexpr Preset kPresets[] = {
    {QuantPreset::kQ8_0, "Q8_0", DType::kQ8_0},     {QuantPreset::kQ6_K, "Q6_K", DType::kQ6_K},
    {QuantPreset::kQ5_K_M, "Q5_K_M", DType::kQ5_K}, {QuantPreset::kQ5_1, "Q5_1", DType::kQ5_1},
    {QuantPreset::kQ5_0, "Q5_0", DType::kQ5_0},     {QuantPreset::kQ4_K_M, "Q4_K_M", DType::kQ4_K},
    {QuantPreset::kQ4_1, "Q4_1", DType::kQ4_1},     {QuantPreset::kQ4_0, "Q4_0", DType::kQ4_0},
    {QuantPreset::kF16, "F16", DType::kF16},        {QuantPreset::kBF16, "BF16", DType::kBF16},
    {QuantPreset::kF32, "F32", DType::kF32},
};

const Preset& Describe(QuantPreset preset) {
  return *std::ranges::find(kPresets, preset, &Preset::preset);
}

// Runs the tasks on up to `threads` threads, and returns the error of the earliest that failed.
Status RunTasks(int64_t tasks, int threads, const std::function<Status(int64_t)>& run) {
  std::vector<Status> results(tasks);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t task = next++; task < tasks; task = next++) results[task] = run(task);
  };
  {
    std::vector<std::jthread> helpers;
    try {
      for (int64_t i = 1; i < std::min<int64_t>(threads, tasks); ++i) helpers.emplace_back(work);
    } catch (const std::system_error& error) {
      LogDebug("quantizing on {} threads: {}", helpers.size() + 1, error.what());
    }
    work();
  }
  for (const Status& result : results) RW_RETURN_IF_ERROR(result);
  return OkStatus();
}

class QuantizedCheckpoint : public formats::Checkpoint {
 public:
  QuantizedCheckpoint(std::unique_ptr<formats::Checkpoint> source, QuantPreset preset, int threads)
      : source_(std::move(source)),
        threads_(threads),
        metadata_(source_->metadata()),
        tensors_(ChooseTypes(*source_, Describe(preset).base)) {
    metadata_.Set("general.file_type", static_cast<uint32_t>(preset));
    metadata_.Set("general.quantization_version", uint32_t{2});
    const auto loses_twice = [](const formats::TensorInfo& from, const formats::TensorInfo& to) {
      return from.type != to.type && IsQuantized(from.type) && IsQuantized(to.type);
    };
    if (!std::ranges::equal(source_->tensors(), tensors_, std::not_fn(loses_twice))) {
      LogWarning("the weights are already quantized; {} from float weights would be more accurate",
                 QuantPresetName(preset));
    }
  }

  const formats::Metadata& metadata() const override { return metadata_; }
  std::span<const formats::TensorInfo> tensors() const override { return tensors_; }
  std::optional<std::filesystem::path> folder() const override { return source_->folder(); }

  Status ReadRows(const formats::TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override {
    RW_ASSIGN_OR_RETURN(const size_t i,
                        formats::LocateRows(tensors_, tensor, first_row, out.size()));
    const formats::TensorInfo& from = source_->tensors()[i];
    if (from.type == tensor.type) return source_->ReadRows(from, first_row, out);

    RW_ASSIGN_OR_RETURN(const std::vector<float> importance, ColumnImportance(*source_, from));
    const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
    const int64_t rows = std::ssize(out) / row_bytes;
    const int64_t step = std::max<int64_t>(
        std::min(kValuesPerTask / tensor.columns(), rows / std::max(threads_, 1)), 1);
    return RunTasks((rows + step - 1) / step, threads_, [&](int64_t task) {
      const int64_t row = task * step;
      return Convert(from, first_row + row, std::min(step, rows - row), tensor.type, importance,
                     &out[row * row_bytes]);
    });
  }

 private:
  static constexpr int64_t kValuesPerTask = 1 << 17;

  Status Convert(const formats::TensorInfo& from, int64_t first_row, int64_t rows, DType type,
                 std::span<const float> importance, std::byte* out) const {
    std::vector<std::byte> stored(rows * RowBytes(from.type, from.columns()));
    RW_RETURN_IF_ERROR(source_->ReadRows(from, first_row, stored));
    std::vector<float> values(rows * from.columns());
    DecodeValues(from.type, stored.data(), values);
    // All other types hold their values or their scales in f16.
    const bool wide = type == DType::kF32 || type == DType::kBF16;
    const float limit = wide ? std::numeric_limits<float>::max() : 65504;
    const auto bad =
        std::ranges::find_if_not(values, [limit](float x) { return std::abs(x) <= limit; });
    if (bad != values.end()) {
      return InvalidArgument("{}: row {} holds {}, which cannot be converted to {}", from.name,
                             first_row + (bad - values.begin()) / from.columns(), *bad,
                             Info(type).name);
    }
    EncodeValues(type, values, out, importance);
    return OkStatus();
  }

  std::unique_ptr<formats::Checkpoint> source_;
  int threads_;
  formats::Metadata metadata_;
  std::vector<formats::TensorInfo> tensors_;
};

}  // namespace

StatusOr<QuantPreset> ParseQuantPreset(std::string_view name) {
  const auto upper = [](unsigned char c) { return std::toupper(c); };
  std::vector<std::string_view> names;
  for (const Preset& preset : kPresets) {
    if (std::ranges::equal(name, preset.name, {}, upper)) return preset.preset;
    names.push_back(preset.name);
  }
  return InvalidArgument("unknown quantization type \"{}\"; choose one of {}", name,
                         fmt::join(names, ", "));
}

std::string_view QuantPresetName(QuantPreset preset) { return Describe(preset).name; }

std::unique_ptr<formats::Checkpoint> Quantized(std::unique_ptr<formats::Checkpoint> source,
                                               QuantPreset preset, int threads) {
  return std::make_unique<QuantizedCheckpoint>(std::move(source), preset, threads);
}

}  // namespace ropewalk::quantize
