#include "runtime/models/settings.h"

#include <algorithm>

namespace ropewalk::models {

std::string ModelSettings::Key(std::string_view name) const {
  return fmt::format("{}.{}", architecture_, name);
}

template <typename T>
T ModelSettings::InRange(std::string_view name, StatusOr<T> value, T least, T most) {
  if (value.ok() && *value >= least && *value <= most) return *value;
  Fail(value.ok()
           ? InvalidArgument("{} is {}, but must be from {} to {}", Key(name), *value, least, most)
           : value.status());
  return least;
}

int ModelSettings::Count(std::string_view name, int least, int most,
                         std::optional<int64_t> fallback) {
  return static_cast<int>(
      InRange<int64_t>(name, metadata().GetInt(Key(name), fallback), least, most));
}

int ModelSettings::EvenCount(std::string_view name, int most, int fallback) {
  const int count = Count(name, 2, most, fallback);
  if (count % 2 != 0) Fail(InvalidArgument("{} is {}, but must be even", Key(name), count));
  return count;
}

double ModelSettings::Number(std::string_view name, double least, double most,
                             std::optional<double> fallback) {
  return InRange(name, metadata().GetFloat(Key(name), fallback), least, most);
}

std::vector<int> ModelSettings::Counts(std::string_view name, int layers, int least, int most,
                                       std::optional<int64_t> fallback) {
  const StatusOr<std::vector<int64_t>> list = metadata().GetInts(Key(name));
  if (!list.ok()) return std::vector(layers, Count(name, least, most, fallback));
  const auto fits = [&](int64_t value) { return value >= least && value <= most; };
  if (std::ssize(*list) == layers && std::ranges::all_of(*list, fits)) {
    return {list->begin(), list->end()};
  }
  Fail(InvalidArgument("{} must hold a number from {} to {} for each of the {} layers", Key(name),
                       least, most, layers));
  return std::vector(layers, least);
}

std::vector<bool> ModelSettings::Pattern(std::string_view name, int layers, int usual_period) {
  const auto* listed = std::get_if<std::vector<bool>>(metadata().Find(Key(name)));
  if (listed != nullptr && std::ssize(*listed) == layers) return *listed;
  const int64_t period = metadata().GetInt(Key(name), usual_period).value_or(-1);
  if (period < 0 || period > kMaxWidth) {
    Fail(InvalidArgument("{} must hold a bool for each of the {} layers", Key(name), layers));
  }
  std::vector<bool> pattern(layers);
  for (int i = 0; i < layers; ++i) pattern[i] = period <= 0 || (i + 1) % period != 0;
  return pattern;
}

int ModelSettings::RowsOf(std::string_view tensor, int most) {
  const formats::TensorInfo* table = checkpoint_.Find(tensor);
  if (table == nullptr) {
    Fail(InvalidArgument("{}: the model has no such tensor", tensor));
  } else if (table->rows() < 1 || table->rows() > most) {
    Fail(
        InvalidArgument("{} has {} rows, but must have from 1 to {}", tensor, table->rows(), most));
  } else {
    return static_cast<int>(table->rows());
  }
  return 1;
}

}  // namespace ropewalk::models
