#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <string>

#include "base/text.h"

namespace ropewalk {
namespace {

constexpr char kTextPattern[] = "%Y-%m-%dT%H:%M:%S.%e %^%l%$ %v";
constexpr char kJsonPattern[] = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})";

std::atomic<LogFormat> log_format = LogFormat::kText;

// Never destroyed, since gRPC's threads may log while the process exits.
spdlog::logger& Sink() {
  static spdlog::logger* const logger = [] {
    auto* made =
        new spdlog::logger("ropewalk", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made->set_pattern(kTextPattern);
    return made;
  }();
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

// In ASCII, so that no reader finds a line end or a control character in it.
std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string Spell(const LogField& field, bool json) {
  if (const auto* whole = std::get_if<int64_t>(&field.value)) return std::to_string(*whole);
  if (const auto* number = std::get_if<double>(&field.value)) return fmt::format("{:.6f}", *number);
  const std::string_view text = std::get<std::string_view>(field.value);
  const bool one_word = text.find_first_of(" \"=") == std::string_view::npos;
  return !json && one_word ? Printable(text) : JsonString(text);
}

}  // namespace

void SetLogLevel(LogLevel level) { Sink().set_level(ToSpdlog(level)); }

bool LogEnabled(LogLevel level) { return Sink().should_log(ToSpdlog(level)); }

void SetLogFormat(LogFormat format) {
  log_format = format;
  if (format == LogFormat::kJson) {
    Sink().set_pattern(kJsonPattern, spdlog::pattern_time_type::utc);
  } else {
    Sink().set_pattern(kTextPattern);
  }
}

LogFormat GetLogFormat() { return log_format; }

void LogLine(LogLevel level, std::string_view line) { LogFields(level, line, {}); }

void LogFields(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  if (!LogEnabled(level)) return;
  const bool json = log_format == LogFormat::kJson;
  std::string line = json ? "\"message\":" + JsonString(message) : Printable(message);
  for (const LogField& field : fields) {
    line += json ? fmt::format(",\"{}\":", field.name) : fmt::format(" {}=", field.name);
    line += Spell(field, json);
  }
  Sink().log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace ropewalk
