#include "base/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <type_traits>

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
  return app.add_option_function<T>(
      option.name, [target](const T& value) { *target = value; }, option.help);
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
    fmt::print(stderr, "ropewalk {}: {}\n", command.name, Message(status));
  }
  return 1;
}

}  // namespace ropewalk
