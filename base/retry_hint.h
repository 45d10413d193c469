// Attaches a value to an error, such as how long to wait, for the layer that reports it.
#pragma once

#include <absl/strings/cord.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace ropewalk {

// It copies from a view, since GCC and Clang disagree on the name of Cord's moving constructor.
inline Status WithPayload(Status error, const char* name, std::string_view value) {
  error.SetPayload(name, absl::Cord(absl::string_view(value.data(), value.size())));
  return error;
}

// Marks an error that passes with time, such as a full queue, and says how long to wait.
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
