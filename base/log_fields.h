// Log lines with named fields, and the choice between text and JSON.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

#include "base/log.h"

namespace ropewalk {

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
