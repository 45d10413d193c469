// A model's settings, under GGUF's key names and with GGUF's value types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"

namespace ropewalk::formats {

template <typename... T>
using ScalarsAndArrays = std::variant<T..., std::vector<T>...>;

using MetadataValue = ScalarsAndArrays<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float,
                                       bool, std::string, uint64_t, int64_t, double>;

template <typename T>
inline constexpr bool kIsArray = false;
template <typename T>
inline constexpr bool kIsArray<std::vector<T>> = true;

// Such as "u32" or "string[]".
std::string TypeName(const MetadataValue& value);

// Keys keep the order in which they were first set. A getter fails, naming the key, if the value
// is of another kind, or if the key is missing and there is no fallback.
class Metadata {
 public:
  using Entry = std::pair<std::string, MetadataValue>;

  void Set(std::string_view key, MetadataValue value);
  const MetadataValue* Find(std::string_view key) const;
  const std::vector<Entry>& entries() const { return entries_; }

  StatusOr<int64_t> GetInt(std::string_view key, std::optional<int64_t> fallback = {}) const;
  StatusOr<double> GetFloat(std::string_view key, std::optional<double> fallback = {}) const;
  StatusOr<bool> GetBool(std::string_view key, std::optional<bool> fallback = {}) const;
  StatusOr<std::string> GetString(std::string_view key,
                                  std::optional<std::string> fallback = {}) const;

  StatusOr<std::vector<int64_t>> GetInts(std::string_view key) const;
  StatusOr<const std::vector<float>*> GetFloats(std::string_view key) const;
  StatusOr<const std::vector<std::string>*> GetStrings(std::string_view key) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace ropewalk::formats
