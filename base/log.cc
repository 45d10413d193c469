#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <string>

#include "base/printable.h"

namespace ropewalk {
namespace {

spdlog::logger& Sink() {
  static const auto logger = [] {
    auto made = spdlog::stderr_color_mt("ropewalk");
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%e %^%l%$ %v");
    return made;
  }();
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void SetLogLevel(LogLevel level) { Sink().set_level(ToSpdlog(level)); }

void LogLine(LogLevel level, std::string_view line) {
  const std::string escaped = Printable(line);
  Sink().log(ToSpdlog(level), spdlog::string_view_t(escaped));
}

}  // namespace ropewalk
