#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

// Ours: the first of a folder's rules for choosing tokens that the engine cannot follow.
inline constexpr std::string_view kUnsupportedRuleKey = "ropewalk.unsupported_generation_rule";

// The folder's generation_config.json. Older models have only config.json, and keep it there.
StatusOr<nlohmann::json> ReadGenerationConfig(const std::filesystem::path& folder);

// Sets general.sampling.* and kUnsupportedRuleKey from that.
Status ReadHfSampling(const std::filesystem::path& folder, Metadata& metadata);

}  // namespace ropewalk
