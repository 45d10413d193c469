#include "base/trace.h"

#include <fmt/compile.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <mutex>

namespace ropewalk {
namespace {

std::mutex trace_mutex;
std::FILE* trace_file = nullptr;

int64_t NowNs() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

}  // namespace

Status StartTrace(const std::filesystem::path& path) {
  const std::lock_guard lock(trace_mutex);
  if (trace_file != nullptr) return FailedPrecondition("a trace is already running");
  trace_file = std::fopen(path.c_str(), "we");
  if (trace_file == nullptr) {
    return InvalidArgument("cannot write the trace to {}: {}", path.string(), std::strerror(errno));
  }
  std::fputs(R"([{"ph":"M","pid":1,"name":"process_name","args":{"name":"ropewalk"}})", trace_file);
  TraceSpan::enabled_ = true;
  return OkStatus();
}

Status StopTrace() {
  const std::lock_guard lock(trace_mutex);
  if (trace_file == nullptr) return OkStatus();
  TraceSpan::enabled_ = false;
  std::fputs("\n]\n", trace_file);
  const bool write_failed = std::ferror(trace_file) != 0;
  const bool close_failed = std::fclose(std::exchange(trace_file, nullptr)) != 0;
  if (write_failed || close_failed) return DataLoss("the trace could not be written in full");
  return OkStatus();
}

void TraceSpan::Begin(const char* name) {
  name_ = name;
  start_ns_ = NowNs();
}

void TraceSpan::End() {
  const int64_t duration_ns = NowNs() - start_ns_;
  static thread_local const int thread_id = gettid();
  // Microseconds are printed as integers: a float would take longer than many a span lasts.
  fmt::memory_buffer event;
  fmt::format_to(
      fmt::appender(event),
      FMT_COMPILE(",\n"
                  R"({{"ph":"X","pid":1,"tid":{},"name":"{}","ts":{}.{:03},"dur":{}.{:03}}})"),
      thread_id, name_, start_ns_ / 1000, start_ns_ % 1000, duration_ns / 1000, duration_ns % 1000);
  const std::lock_guard lock(trace_mutex);
  if (trace_file != nullptr) std::fwrite(event.data(), 1, event.size(), trace_file);
}

}  // namespace ropewalk
