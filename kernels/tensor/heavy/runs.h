#pragma once

#include <cstdint>

namespace ropewalk::heavy {

// `batch` contiguous runs of `length` values, which are f32 or c64 unless `doubles` is set.
struct Runs {
  const void* from = nullptr;
  void* to = nullptr;
  int64_t batch = 0, length = 0;
  bool doubles = false;
  bool operator==(const Runs&) const = default;
};

}  // namespace ropewalk::heavy
