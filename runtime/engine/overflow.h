// Marks the error for an input that the context cannot hold, which each API words in its own way.
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "base/status_payload.h"

namespace ropewalk {

struct Overflow {
  int64_t tokens = 0;
  int64_t context = 0;
};

inline constexpr char kOverflowPayload[] = "ropewalk/overflow";

inline Status WithOverflow(Status error, Overflow overflow) {
  return WithPayload(std::move(error), kOverflowPayload,
                     fmt::format("{} {}", overflow.tokens, overflow.context));
}

inline std::optional<Overflow> OverflowOf(const Status& error) {
  const auto payload = error.GetPayload(kOverflowPayload);
  if (!payload) return std::nullopt;
  Overflow overflow;
  std::istringstream(std::string(*payload)) >> overflow.tokens >> overflow.context;
  return overflow;
}

}  // namespace ropewalk
