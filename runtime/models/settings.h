#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

inline constexpr int kMaxModelContext = 1 << 30;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxWidth = 1 << 20;

// The keys under an architecture's name.
class ModelSettings {
 public:
  ModelSettings(const Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  const Metadata& metadata() const { return metadata_; }
  std::string Key(std::string_view name) const { return prefix_ + std::string(name); }

  StatusOr<int> Count(std::string_view name, int least, int most,
                      std::optional<int64_t> fallback = {}) const {
    RW_ASSIGN_OR_RETURN(const int64_t value, metadata_.GetInt(Key(name), fallback));
    if (value < least || value > most) {
      return InvalidArgument("{} is {}, but must be from {} to {}", Key(name), value, least, most);
    }
    return static_cast<int>(value);
  }

  StatusOr<double> Number(std::string_view name, double least, double most,
                          std::optional<double> fallback = {}) const {
    RW_ASSIGN_OR_RETURN(const double value, metadata_.GetFloat(Key(name), fallback));
    if (!(value >= least && value <= most)) {
      return InvalidArgument("{} is {}, but must be from {} to {}", Key(name), value, least, most);
    }
    return value;
  }

  // A count that is given once, or for each layer.
  StatusOr<std::vector<int>> Counts(std::string_view name, int layers, int least, int most,
                                    std::optional<int64_t> fallback = {}) const {
    const StatusOr<std::vector<int64_t>> list = metadata_.GetInts(Key(name));
    if (!list.ok()) {
      RW_ASSIGN_OR_RETURN(const int count, Count(name, least, most, fallback));
      return std::vector(layers, count);
    }
    const auto fits = [&](int64_t value) { return value >= least && value <= most; };
    if (std::ssize(*list) != layers || !std::ranges::all_of(*list, fits)) {
      return InvalidArgument("{} must hold a number from {} to {} for each of the {} layers",
                             Key(name), least, most, layers);
    }
    return std::vector<int>(list->begin(), list->end());
  }

  // A bool for each layer, or a period whose last layer alone is false. With 0, none is.
  StatusOr<std::vector<bool>> Pattern(std::string_view name, int layers, int usual_period) const {
    const auto* listed = std::get_if<std::vector<bool>>(metadata_.Find(Key(name)));
    if (listed != nullptr && std::ssize(*listed) == layers) return *listed;
    const StatusOr<int> period = Count(name, 0, kMaxWidth, usual_period);
    if (!period.ok()) {
      return InvalidArgument("{} must hold a bool for each of the {} layers", Key(name), layers);
    }
    std::vector<bool> pattern(layers, true);
    for (int layer = *period - 1; layer >= 0 && layer < layers; layer += *period)
      pattern[layer] = false;
    return pattern;
  }

 private:
  const Metadata& metadata_;
  std::string prefix_;
};

}  // namespace ropewalk
