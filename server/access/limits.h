// What a request may hold. docs/limits.md states each of these.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "base/utf8.h"

namespace ropewalk::server::access {

inline constexpr size_t kMaxRequestBytes = size_t{8} << 20;
inline constexpr size_t kMaxWholeAnswerBytes = size_t{64} << 20;
// A request is also held as parsed, and as rendered.
inline constexpr int64_t kCopiesOfRequest = 2;
inline constexpr int kMaxChoices = 128;
inline constexpr size_t kMaxMessages = 10'000;
inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopStringBytes = 256;
inline constexpr size_t kMaxStopTokens = 256;
inline constexpr size_t kMaxLogitBiases = 16'384;
inline constexpr size_t kMaxSpelledTokens = size_t{1} << 20;

// How long a client may keep an answer, or the rest of an upload, waiting.
inline constexpr std::chrono::seconds kStalledClientTime{60};

// The least that a slowed refusal waits. Ports look once a second, so it is a second on average.
inline constexpr std::chrono::milliseconds kSlowRefusalTime{500};

// How long a client is told to wait when the server is full.
inline constexpr std::chrono::seconds kOverloadRetryHint{1};

inline Status CheckEntries(std::string_view field, size_t entries, size_t limit) {
  if (entries <= limit) return OkStatus();
  return InvalidArgument("{} has more than the {} entries allowed", field, limit);
}

}  // namespace ropewalk::server::access
