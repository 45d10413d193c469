// Marks an error that passes with time, such as a full queue, and says how long to wait.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "base/status_payload.h"

namespace ropewalk {

inline constexpr char kRetryHintPayload[] = "ropewalk/retry-after-ms";

inline Status WithRetryHint(Status error, std::chrono::milliseconds wait) {
  return WithPayload(std::move(error), kRetryHintPayload, std::to_string(wait.count()));
}

inline std::optional<std::chrono::milliseconds> RetryHint(const Status& status) {
  const auto payload = status.GetPayload(kRetryHintPayload);
  if (!payload) return std::nullopt;
  return std::chrono::milliseconds(std::stoll(std::string(*payload)));
}

}  // namespace ropewalk
