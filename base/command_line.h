// Subcommands and their options. CLI11 stays behind this header, since it is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"

namespace ropewalk {

// Where an option's value goes. A bool is a switch; a vector may be given many times.
using OptionTarget =
    std::variant<bool*, int*, int64_t*, double*, std::string*, std::vector<std::string>*,
                 std::optional<int>*, std::optional<uint64_t>*, std::optional<double>*,
                 std::optional<std::string>*>;

struct Option {
  std::string name;  // "--max-tokens", or "PROMPT" for a positional argument
  OptionTarget target;
  std::string help;
  bool required = false;
};

// The options point into state that `run` keeps alive, usually through a shared_ptr.
struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;
  std::function<Status()> run;
};

// Runs the command that the arguments name, and returns the exit code: 0 for success, 1 for a
// command that failed and 2 for bad usage. Errors go to standard error.
int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace ropewalk
