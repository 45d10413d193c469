#include "runtime/formats/hf_sampling.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "runtime/formats/json_file.h"

namespace ropewalk {

Status ReadHfSampling(const std::filesystem::path& folder, Metadata& metadata) {
  constexpr std::pair<const char*, const char*> kKeys[] = {
      {"temperature", "temp"},
      {"top_k", "top_k"},
      {"top_p", "top_p"},
      {"min_p", "min_p"},
      {"repetition_penalty", "penalty_repeat"}};
  const StatusOr<nlohmann::json> config = ReadJsonFile(folder / "generation_config.json");
  if (absl::IsNotFound(config.status())) return OkStatus();
  RW_RETURN_IF_ERROR(config.status());
  for (const auto& [name, short_key] : kKeys) {
    const auto value = config->find(name);
    if (value == config->end() || value->is_null()) continue;
    const std::string key = fmt::format("general.sampling.{}", short_key);
    if (!value->is_number()) {
      metadata.Set(key, value->dump());  // refused later, and only if the defaults are used
    } else if (key.ends_with("top_k")) {
      metadata.Set(key, static_cast<int32_t>(std::clamp<double>(*value, 0, INT32_MAX)));
    } else {
      constexpr double kMost = std::numeric_limits<float>::max();
      metadata.Set(key, static_cast<float>(std::clamp<double>(*value, -kMost, kMost)));
    }
  }
  return OkStatus();
}

}  // namespace ropewalk
