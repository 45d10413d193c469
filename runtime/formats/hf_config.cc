#include "runtime/formats/hf_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "runtime/formats/json_file.h"

namespace ropewalk::formats {

using nlohmann::json;

const json* HfConfig::Find(const char* key) const {
  const auto value = object_->find(key);
  return value == object_->end() || value->is_null() ? nullptr : &*value;
}

void HfConfig::Expected(const char* key, std::string_view what) const {
  const json* value = Find(key);
  Fail(InvalidArgument("{}{}: expected {}, found {:.200}", prefix_, key, what,
                       value != nullptr ? value->dump() : "nothing"));
}

bool HfConfig::Has(const char* key) const { return Find(key) != nullptr; }

bool HfConfig::IsNull(const char* key) const { return object_->contains(key) && !Has(key); }

uint32_t HfConfig::Size(const char* key, std::optional<uint32_t> fallback, uint32_t min,
                        uint32_t max) const {
  const json* value = Find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && value->is_number()) {
    const auto number = value->get<double>();
    if (number >= min && number <= max && number == std::floor(number)) {
      return static_cast<uint32_t>(number);
    }
  }
  Expected(key, fmt::format("a whole number from {} to {}", min, max));
  return 1;
}

float HfConfig::Positive(const char* key, std::optional<float> fallback) const {
  const json* value = Find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && value->is_number()) {
    using Limits = std::numeric_limits<float>;
    const auto number = value->get<double>();
    if (number >= Limits::min() && number <= Limits::max()) return static_cast<float>(number);
  }
  Expected(key, "a positive number");
  return 1;
}

std::vector<float> HfConfig::Positives(const char* key, size_t count) const {
  const json* value = Find(key);
  const auto positive = [](const json& item) {
    return item.is_number() && item.get<double>() > 1e-30 && item.get<double>() < 1e30;
  };
  if (value != nullptr && value->is_array() && value->size() == count &&
      std::all_of(value->begin(), value->end(), positive)) {
    return value->get<std::vector<float>>();
  }
  Expected(key, fmt::format("a list of {} positive numbers", count));
  return {};
}

bool HfConfig::Flag(const char* key, bool fallback) const {
  const json* value = Find(key);
  if (value != nullptr && value->is_boolean()) return value->get<bool>();
  if (value != nullptr) Expected(key, "true or false");
  return fallback;
}

std::vector<bool> HfConfig::Flags(const char* key, size_t count) const {
  const json* value = Find(key);
  if (value == nullptr) return {};
  std::vector<bool> flags;
  for (size_t i = 0; value->is_array() && i < std::min(count, value->size()); ++i) {
    const json& item = (*value)[i];
    if (item.is_boolean() || item == 0 || item == 1) flags.push_back(item == true || item == 1);
  }
  if (flags.size() == count) return flags;
  Expected(key, fmt::format("a list of {} numbers, each 0 or 1", count));
  return {};
}

std::string HfConfig::Text(const char* key, const std::string& fallback) const {
  const json* value = Find(key);
  if (value != nullptr && value->is_string()) return value->get<std::string>();
  if (value != nullptr) Expected(key, "a string");
  return fallback;
}

std::vector<std::string> HfConfig::Texts(const char* key) const {
  const json* value = Find(key);
  if (value == nullptr) return {};
  if (value->is_array() && std::all_of(value->begin(), value->end(),
                                       [](const json& item) { return item.is_string(); })) {
    return value->get<std::vector<std::string>>();
  }
  Expected(key, "a list of strings");
  return {};
}

HfConfig HfConfig::Section(const char* key) const {
  static const json kEmpty;
  const json* value = Find(key);
  if (value != nullptr && !value->is_object()) Expected(key, "an object");
  return {value != nullptr ? *value : kEmpty, *status_, fmt::format("{}{}.", prefix_, key)};
}

std::vector<std::string> HfConfig::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_->items()) keys.push_back(key);
  return keys;
}

void HfConfig::Allow(const char* key, std::initializer_list<std::string_view> allowed) const {
  const json* value = Find(key);
  if (value == nullptr) return;
  const std::string found = value->dump();
  if (std::ranges::find(allowed, found) != allowed.end()) return;
  Fail(Unimplemented("{}{} {:.200} is not supported{}", prefix_, key, found,
                     allowed.size() == 0 ? "" : fmt::format("; only {} is", *allowed.begin())));
}

Status ReadConfig(const std::filesystem::path& folder, std::string_view name,
                  const std::function<void(const HfConfig&)>& read) {
  RW_ASSIGN_OR_RETURN(const json object, ReadJsonFile(folder / name));
  Status status;
  read(HfConfig(object, status));
  return WithContext(status, name);
}

Status ReadOptionalConfig(const std::filesystem::path& folder, std::string_view name,
                          const std::function<void(const HfConfig&)>& read) {
  const Status status = ReadConfig(folder, name, read);
  return absl::IsNotFound(status) ? OkStatus() : status;
}

}  // namespace ropewalk::formats
