#include "runtime/formats/metadata.h"

#include <algorithm>
#include <array>
#include <type_traits>

namespace ropewalk::formats {
namespace {

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// Empty unless the value is an integer that fits.
template <typename T>
std::optional<int64_t> AsInt(const T& value) {
  if constexpr (kIsInteger<T>) {
    if (std::in_range<int64_t>(value)) return static_cast<int64_t>(value);
  }
  return std::nullopt;
}

template <typename T>
std::optional<double> AsFloat(const T& value) {
  if constexpr (kIsInteger<T> || std::is_floating_point_v<T>) return static_cast<double>(value);
  return std::nullopt;
}

template <typename T>
std::optional<std::vector<int64_t>> AsInts(const T& array) {
  if constexpr (kIsArray<T>) {
    if constexpr (kIsInteger<typename T::value_type>) {
      if (std::ranges::all_of(array, [](auto item) { return AsInt(item).has_value(); })) {
        return std::vector<int64_t>(array.begin(), array.end());
      }
    }
  }
  return std::nullopt;
}

template <typename T>
std::optional<T> Copy(const MetadataValue& value) {
  const T* held = std::get_if<T>(&value);
  return held != nullptr ? std::optional(*held) : std::nullopt;
}

template <typename T>
std::optional<const T*> Point(const MetadataValue& value) {
  const T* held = std::get_if<T>(&value);
  return held != nullptr ? std::optional(held) : std::nullopt;
}

template <typename T>
StatusOr<T> Get(const Metadata& metadata, std::string_view key, std::string_view expected,
                std::optional<T> (*convert)(const MetadataValue&),
                std::optional<T> fallback = std::nullopt) {
  const MetadataValue* value = metadata.Find(key);
  if (value == nullptr) {
    if (fallback) return *std::move(fallback);
    return InvalidArgument("the model's metadata has no key {}", key);
  }
  if (std::optional<T> converted = convert(*value)) return *std::move(converted);
  return InvalidArgument("{}: expected {}, found {}", key, expected, TypeName(*value));
}

}  // namespace

std::string TypeName(const MetadataValue& value) {
  static constexpr std::array kNames = {"u8",  "i8",   "u16",    "i16", "u32", "i32",
                                        "f32", "bool", "string", "u64", "i64", "f64"};
  static_assert(2 * kNames.size() == std::variant_size_v<MetadataValue>);
  return fmt::format("{}{}", kNames[value.index() % kNames.size()],
                     value.index() < kNames.size() ? "" : "[]");
}

void Metadata::Set(std::string_view key, MetadataValue value) {
  const auto entry = std::ranges::find(entries_, key, &Entry::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(key, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

const MetadataValue* Metadata::Find(std::string_view key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

StatusOr<int64_t> Metadata::GetInt(std::string_view key, std::optional<int64_t> fallback) const {
  const auto convert = [](const MetadataValue& value) {
    return std::visit([](const auto& held) { return AsInt(held); }, value);
  };
  return Get<int64_t>(*this, key, "an integer below 2^63", convert, fallback);
}

StatusOr<double> Metadata::GetFloat(std::string_view key, std::optional<double> fallback) const {
  const auto convert = [](const MetadataValue& value) {
    return std::visit([](const auto& held) { return AsFloat(held); }, value);
  };
  return Get<double>(*this, key, "a number", convert, fallback);
}

StatusOr<bool> Metadata::GetBool(std::string_view key, std::optional<bool> fallback) const {
  return Get(*this, key, "a bool", Copy<bool>, fallback);
}

StatusOr<std::string> Metadata::GetString(std::string_view key,
                                          std::optional<std::string> fallback) const {
  return Get(*this, key, "a string", Copy<std::string>, std::move(fallback));
}

StatusOr<std::vector<int64_t>> Metadata::GetInts(std::string_view key) const {
  const auto convert = [](const MetadataValue& value) {
    return std::visit([](const auto& held) { return AsInts(held); }, value);
  };
  return Get<std::vector<int64_t>>(*this, key, "an array of integers below 2^63", convert);
}

StatusOr<const std::vector<float>*> Metadata::GetFloats(std::string_view key) const {
  return Get(*this, key, "an array of f32", Point<std::vector<float>>);
}

StatusOr<const std::vector<std::string>*> Metadata::GetStrings(std::string_view key) const {
  return Get(*this, key, "an array of strings", Point<std::vector<std::string>>);
}

}  // namespace ropewalk::formats
