#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

inline constexpr int kMaxModelContext = 1 << 30;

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

 private:
  const Metadata& metadata_;
  std::string prefix_;
};

}  // namespace ropewalk
