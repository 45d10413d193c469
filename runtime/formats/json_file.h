// Reads JSON that nobody vouches for. A byte order mark is allowed, and so are NaN, Infinity and
// -Infinity, which Python writes; they read as null.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/status.h"

namespace ropewalk::formats {

inline constexpr int64_t kMaxJsonBytes = int64_t{100} << 20;
inline constexpr int kMaxJsonDepth = 64;
inline constexpr int64_t kMaxJsonValues = 8'000'000;

StatusOr<nlohmann::json> ParseJson(std::string_view text);

// ReadWholeFile, and then DecodeSavedText.
StatusOr<std::string> ReadSavedText(const std::filesystem::path& path, int64_t max_bytes);

// The file must hold an object. Errors name the file; a missing one is kNotFound.
StatusOr<nlohmann::json> ReadJsonFile(const std::filesystem::path& path);

}  // namespace ropewalk::formats
