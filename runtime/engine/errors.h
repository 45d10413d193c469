// Errors that carry figures.
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "base/retry_hint.h"

namespace ropewalk::engine {

// Marks the error for an input that the context cannot hold, which each API words in its own way.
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

// Marks the error of a model that does not fit with what it lacks, so that others are unloaded for
// it only if that would help.
struct Shortfall {
  bool on_gpu = false;
  int64_t bytes = 0;
  // Less, if with no other model beside it its context could be cut.
  int64_t bytes_if_alone = 0;
};

inline constexpr char kShortfallPayload[] = "ropewalk/shortfall";

inline Status WithShortfall(Status error, const Shortfall& lack) {
  return WithPayload(std::move(error), kShortfallPayload,
                     fmt::format("{:d} {} {}", lack.on_gpu, lack.bytes, lack.bytes_if_alone));
}

inline std::optional<Shortfall> ShortfallOf(const Status& status) {
  const auto payload = status.GetPayload(kShortfallPayload);
  if (!payload) return std::nullopt;
  Shortfall lack;
  std::istringstream(std::string(*payload)) >> lack.on_gpu >> lack.bytes >> lack.bytes_if_alone;
  return lack;
}

}  // namespace ropewalk::engine
