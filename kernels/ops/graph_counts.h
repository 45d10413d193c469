#pragma once

#include <cstdint>

namespace ropewalk {

// How a GPU's kernels have been started.
struct GraphCounts {
  // Lists of launches, of which most steps have one.
  int64_t replayed = 0;
  int64_t single = 0;
  // Graphs.
  int64_t built = 0;
  int64_t failed = 0;
};

}  // namespace ropewalk
