// Names a full page by everything that decides its contents.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kernels/ops/step.h"

namespace ropewalk::kv::store {

// Half of a SHA-256. With a weaker hash, a crafted prompt could stand in for another user's prefix.
struct PageKey {
  uint64_t high = 0;
  uint64_t low = 0;

  static PageKey Of(std::string_view bytes);
  bool operator==(const PageKey&) const = default;
};

// Spill files hold these bytes, so a change here needs a new kSpillVersion.
struct PageLabel {
  // The key of the page before, in group 0. A first page has its model's and its owner's.
  PageKey parent;
  int32_t group = 0;
  int32_t kept = 0;  // ShiftRule::kept if a shift alters the page
  std::array<int32_t, kPageTokens> tokens{};

  PageKey Key() const;
  bool operator==(const PageLabel&) const = default;
};

struct PageHash {
  size_t operator()(const PageKey& key) const { return key.low; }
  size_t operator()(const PageLabel& label) const;
};

}  // namespace ropewalk::kv::store
