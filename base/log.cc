#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <string>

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
  std::string escaped;
  for (const unsigned char byte : line) {
    if (byte < 0x20 || byte == 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += static_cast<char>(byte);
    }
  }
  Sink().log(ToSpdlog(level), spdlog::string_view_t(escaped));
}

}  // namespace ropewalk
