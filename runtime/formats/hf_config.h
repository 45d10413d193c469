// Typed access to a config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ropewalk::formats {

// Null counts as missing. A getter that fails records the error in `status`, unless an earlier one
// is there, and returns a harmless value; so a translation reads straight through and is checked
// once.
class HfConfig {
 public:
  static constexpr uint32_t kMaxSize = (1U << 31) - 1;

  HfConfig(const nlohmann::json& object, Status& status, std::string prefix = "")
      : object_(&object), status_(&status), prefix_(std::move(prefix)) {}

  bool Has(const char* key) const;
  bool IsNull(const char* key) const;  // present, and null

  uint32_t Size(const char* key, std::optional<uint32_t> fallback = {}, uint32_t min = 1,
                uint32_t max = kMaxSize) const;
  float Positive(const char* key, std::optional<float> fallback = {}) const;
  std::vector<float> Positives(const char* key, size_t count) const;
  bool Flag(const char* key, bool fallback) const;
  // The first `count` of a list of 0s and 1s. Empty if it is missing.
  std::vector<bool> Flags(const char* key, size_t count) const;
  std::string Text(const char* key, const std::string& fallback) const;
  std::vector<std::string> Texts(const char* key) const;
  HfConfig Section(const char* key) const;
  std::vector<std::string> Keys() const;

  // Refuses the key unless it is missing or equals one of `allowed`, which are written in JSON.
  void Allow(const char* key, std::initializer_list<std::string_view> allowed) const;

  void Fail(const Status& error) const { status_->Update(error); }

 private:
  const nlohmann::json* Find(const char* key) const;
  void Expected(const char* key, std::string_view what) const;

  const nlohmann::json* object_;
  Status* status_;
  std::string prefix_;
};

// Gives `read` the object in one of a folder's files.
Status ReadConfig(const std::filesystem::path& folder, std::string_view name,
                  const std::function<void(const HfConfig&)>& read);
// The same, unless there is no such file.
Status ReadOptionalConfig(const std::filesystem::path& folder, std::string_view name,
                          const std::function<void(const HfConfig&)>& read);

}  // namespace ropewalk::formats
