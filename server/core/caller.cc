#include "server/core/caller.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace ropewalk {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;

std::mt19937_64 FreshGenerator() {
  std::random_device entropy;
  std::seed_seq seed = {entropy(), entropy(), entropy(), entropy()};
  return std::mt19937_64(seed);
}

}  // namespace

std::string RequestId(std::string_view given) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_.:/+=").find(c) != std::string_view::npos;
  };
  if (!given.empty() && given.size() <= kMaxRequestIdBytes && std::ranges::all_of(given, plain)) {
    return std::string(given);
  }
  static thread_local std::mt19937_64 random = FreshGenerator();
  return fmt::format("{:016x}{:016x}", random(), random());
}

std::string_view ValidTraceparent(std::string_view header) {
  constexpr std::string_view kShape = "vv-tttttttttttttttttttttttttttttttt-pppppppppppppppp-ff";
  if (header.size() < kShape.size() || header.starts_with("ff")) return {};
  // A later version may add fields.
  if (header.size() > kShape.size() && (header.starts_with("00") || header[kShape.size()] != '-')) {
    return {};
  }
  bool has_trace = false;
  bool has_parent = false;
  for (size_t i = 0; i < kShape.size(); ++i) {
    const char c = header[i];
    if (kShape[i] == '-' ? c != '-' : !absl::ascii_isxdigit(c) || absl::ascii_isupper(c)) return {};
    has_trace |= kShape[i] == 't' && c != '0';
    has_parent |= kShape[i] == 'p' && c != '0';
  }
  return has_trace && has_parent ? header.substr(0, kShape.size()) : std::string_view();
}

}  // namespace ropewalk
