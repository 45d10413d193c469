// Inside this library, errors unwind as exceptions. They leave it as a Status, through Guarded.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <utility>

#include "base/status.h"

namespace ropewalk::grammar {

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TooComplex : Refusal {
  TooComplex() : Refusal("it is too complex; use smaller counts or fewer alternatives") {}
};

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(fmt::format(format, std::forward<Args>(args)...));
}

// Calls `work`, and returns its result or its refusal, which is said to be about `what`.
template <typename Work>
auto Guarded(std::string_view what, const Work& work) -> StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const Refusal& refusal) {
    return InvalidArgument("{}: {}", what, refusal.what());
  }
}

// Bounds time and memory by counting, so that what is refused does not depend on the machine. A
// unit is about 25 ns or 8 bytes.
class Budget {
 public:
  void Spend(size_t units) {
    if (units > left_) throw TooComplex();
    left_ -= units;
  }

  // Runs `work` on a share of what is left, and says whether that was enough. A failure is charged
  // by half, so that many of them still leave room for what is easy.
  template <typename Work>
  bool Attempt(size_t percent, const Work& work) {
    const size_t share = left_ * percent / 100;
    const size_t rest = std::exchange(left_, share) - share;
    try {
      work();
    } catch (const TooComplex&) {
      left_ += rest + (share - left_) / 2;
      return false;
    } catch (const Refusal&) {
      left_ += rest;
      throw;
    }
    left_ += rest;
    return true;
  }

 private:
  size_t left_ = 8'000'000;
};

}  // namespace ropewalk::grammar
