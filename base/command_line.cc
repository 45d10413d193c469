#include "base/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <limits>
#include <type_traits>

#include "base/log.h"
#include "base/text.h"

namespace ropewalk {
namespace {

template <typename T>
CLI::Option* Add(CLI::App& app, const Option& option, T* target) {
  if constexpr (std::is_same_v<T, bool>) {
    return app.add_flag(option.name, *target, option.help);
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return app.add_option(option.name, *target, option.help)->allow_extra_args(false);
  } else {
    return app.add_option(option.name, *target, option.help)->capture_default_str();
  }
}

template <typename T>
CLI::Option* Add(CLI::App& app, const Option& option, std::optional<T>* target) {
  CLI::Option* added = app.add_option_function<T>(
      option.name, [target](const T& value) { *target = value; }, option.help);
  if constexpr (std::is_unsigned_v<T>) {
    // CLI11 would wrap -1 around, and saturate what is too large.
    added->check([](const std::string& text) -> std::string {
      T value = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error == std::errc() && end == text.data() + text.size()) return "";
      return fmt::format("{} is not a whole number from 0 to {}", Printable(text),
                         std::numeric_limits<T>::max());
    });
  }
  return added;
}

}  // namespace

int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app("Serves quantized language models over gRPC.", "ropewalk");
  app.set_version_flag("--version", "ropewalk " ROPEWALK_VERSION);
  app.require_subcommand(1);
  for (const Command& command : commands) {
    CLI::App* sub = app.add_subcommand(command.name, command.help);
    for (const Option& option : command.options) {
      std::visit([&](auto* target) { Add(*sub, option, target)->required(option.required); },
                 option.target);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    const Status status = command.run();
    if (status.ok()) return 0;
    if (GetLogFormat() == LogFormat::kJson) {
      LogLine(LogLevel::kError, Message(status));
    } else {
      fmt::print(stderr, "ropewalk {}: {}\n", command.name, Printable(Message(status)));
    }
  }
  return 1;
}

}  // namespace ropewalk
