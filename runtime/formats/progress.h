// Shows on standard error how far a long job on a file has got.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/system.h"

namespace ropewalk::formats {

// Such as "12 B" or "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// On a terminal one line is redrawn. Elsewhere a line is logged every five seconds and at the end.
class ProgressMeter {
 public:
  ProgressMeter(std::string_view label, bool enabled);
  ~ProgressMeter();
  ProgressMeter(const ProgressMeter&) = delete;
  ProgressMeter& operator=(const ProgressMeter&) = delete;

  void Update(int64_t done, int64_t total);

 private:
  std::string label_;
  bool enabled_;
  bool terminal_;
  bool line_open_ = false;
  int64_t first_done_ = -1;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace ropewalk::formats
