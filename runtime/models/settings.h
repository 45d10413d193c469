// Checked access to the keys under an architecture's name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::models {

inline constexpr int kMaxModelContext = 1 << 30;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxWidth = 1 << 20;
inline constexpr int kMaxVocabSize = 1 << 22;

// RoPE settings that take the place of the model's own. Empty or 0 leaves a setting as it is.
struct RopeOverrides {
  static constexpr int64_t kMaxFactor = 1'000'000;  // and alpha
  static constexpr int64_t kMaxBase = 1'000'000'000'000;
  static constexpr int kMaxContext = 1 << 24;

  std::string scaling;  // none, linear, yarn, llama3 or longrope
  double factor = 0;
  double base = 0;
  double alpha = 0;          // NTK scaling of the base
  int original_context = 0;  // that the model had before scaling
  bool operator==(const RopeOverrides&) const = default;
};

// What the user has a say in.
struct ModelChoices {
  RopeOverrides rope;
  int max_context = 0;    // that will be served, or 0 for the model's own; LongRoPE goes by it
  bool predicts = false;  // whether to load a prediction head, if there is one
};

// The first error sticks, and a getter that fails returns a harmless value. So a family reads
// straight through, and is checked once.
class ModelSettings {
 public:
  ModelSettings(const formats::Checkpoint& checkpoint, std::string_view architecture,
                ModelChoices choices = {})
      : checkpoint_(checkpoint), architecture_(architecture), choices_(std::move(choices)) {}

  const formats::Checkpoint& checkpoint() const { return checkpoint_; }
  const formats::Metadata& metadata() const { return checkpoint_.metadata(); }
  const std::string& architecture() const { return architecture_; }
  const ModelChoices& choices() const { return choices_; }

  std::string Key(std::string_view name) const;
  bool Has(std::string_view name) const { return metadata().Find(Key(name)) != nullptr; }
  bool HasTensor(std::string_view name) const { return checkpoint_.Find(name) != nullptr; }

  int Count(std::string_view name, int least, int most, std::optional<int64_t> fallback = {});
  int EvenCount(std::string_view name, int most, int fallback);
  double Number(std::string_view name, double least, double most,
                std::optional<double> fallback = {});
  bool Flag(std::string_view name, bool fallback) {
    return Take(metadata().GetBool(Key(name), fallback));
  }
  // A count that is given once, or for each layer.
  std::vector<int> Counts(std::string_view name, int layers, int least, int most,
                          std::optional<int64_t> fallback = {});
  // A bool for each layer, or a period whose last layer alone is false. With 0, none is.
  std::vector<bool> Pattern(std::string_view name, int layers, int usual_period);
  int RowsOf(std::string_view tensor, int most);

  template <typename T>
  T Take(StatusOr<T> value) {
    Fail(value.status());
    return std::move(value).value_or(T());
  }
  void Fail(const Status& error) { status_.Update(error); }
  const Status& status() const { return status_; }

 private:
  template <typename T>
  T InRange(std::string_view name, StatusOr<T> value, T least, T most);

  const formats::Checkpoint& checkpoint_;
  std::string architecture_;
  ModelChoices choices_;
  Status status_;
};

}  // namespace ropewalk::models
