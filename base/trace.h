// Timed spans in the Chrome trace format, which Perfetto opens.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>

#include "base/status.h"

namespace ropewalk {

// Spans go to `path` from now until StopTrace, which completes the file.
Status StartTrace(const std::filesystem::path& path);
Status StopTrace();

// Times its own lifetime. With no trace running it costs one relaxed load. `name` must outlive
// the span and need no escaping in JSON.
class TraceSpan {
 public:
  explicit TraceSpan(const char* name) {
    if (enabled_.load(std::memory_order_relaxed)) [[unlikely]]
      Begin(name);
  }
  ~TraceSpan() {
    if (name_ != nullptr) [[unlikely]]
      End();
  }
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;

 private:
  friend Status StartTrace(const std::filesystem::path& path);
  friend Status StopTrace();

  void Begin(const char* name);
  void End();

  static inline std::atomic<bool> enabled_ = false;
  const char* name_ = nullptr;
  int64_t start_ns_ = 0;
};

}  // namespace ropewalk
