// Almost every operation of the interpreter can fail, allocation included, so inside this folder
// errors are thrown. ChatTemplate turns them into a Status; none leaves it.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace ropewalk::jinja {

struct Error : std::runtime_error {
  enum Kind { kInvalid, kUnsupported, kOverLimit, kRaised };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind(kind) {}

  Kind kind;
  int line = 0;  // 0 until someone who knows the line catches it
};

template <Error::Kind kKind>
struct Thrower {
  template <typename... Args>
  [[noreturn]] void operator()(fmt::format_string<Args...> format, Args&&... args) const {
    throw Error(kKind, fmt::format(format, std::forward<Args>(args)...));
  }
};

// Called like fmt::format.
inline constexpr Thrower<Error::kInvalid> Fail;
inline constexpr Thrower<Error::kUnsupported> FailUnsupported;
inline constexpr Thrower<Error::kOverLimit> FailOverLimit;

// Runs `body`. An error that has no line yet gets the value that `line` has by then.
template <typename Body>
auto AtLine(const int& line, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    if (error.line == 0) error.line = line;
    throw;
  }
}

}  // namespace ropewalk::jinja
