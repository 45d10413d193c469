#include "runtime/formats/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "base/text.h"

namespace ropewalk::formats {

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (size < 1024) return fmt::format("{:.1f} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.1f} TiB", size);
}

ProgressMeter::ProgressMeter(std::string_view label, bool enabled)
    : label_(Printable(label)), enabled_(enabled), terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressMeter::~ProgressMeter() {
  if (line_open_) std::fputc('\n', stderr);
}

void ProgressMeter::Update(int64_t done, int64_t total) {
  if (!enabled_) return;
  if (first_done_ < 0 || done < first_done_) first_done_ = done;
  const Clock::time_point now = Clock::now();
  if (done < total && now - shown_ < std::chrono::milliseconds(terminal_ ? 100 : 5000)) return;
  shown_ = now;
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
  const std::string line =
      fmt::format("{}: {:.0f}% of {}, {}/s", label_, total > 0 ? 100.0 * done / total : 100,
                  FormatBytes(total), FormatBytes((done - first_done_) / seconds));
  if (terminal_) {
    std::fputs(fmt::format("\r{}\x1b[K", line).c_str(), stderr);
    line_open_ = true;
  } else {
    LogInfo("{}", line);
  }
}

}  // namespace ropewalk::formats
