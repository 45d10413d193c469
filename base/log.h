// Logging to standard error. spdlog stays behind this header, since it is slow to compile.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace ropewalk {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void SetLogLevel(LogLevel level);

// The line is made Printable, so that text from a file or a client cannot forge another.
void LogLine(LogLevel level, std::string_view line);

template <LogLevel kLevel>
struct Logger {
  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) const {
    LogLine(kLevel, fmt::format(format, std::forward<Args>(args)...));
  }
};

inline constexpr Logger<LogLevel::kDebug> LogDebug;
inline constexpr Logger<LogLevel::kInfo> LogInfo;
inline constexpr Logger<LogLevel::kWarning> LogWarning;
inline constexpr Logger<LogLevel::kError> LogError;

// Log lines with named fields, and the choice between text and JSON.
enum class LogFormat { kText, kJson };

// Call it before other threads log.
void SetLogFormat(LogFormat format);
LogFormat GetLogFormat();
bool LogEnabled(LogLevel level);

struct LogField {
  const char* name;
  std::variant<std::string_view, int64_t, double> value;
};

// In JSON the fields follow `time`, `level` and `message`; in text they are name=value.
void LogFields(LogLevel level, std::string_view message, std::span<const LogField> fields);

}  // namespace ropewalk
