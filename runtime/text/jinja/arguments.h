#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

struct Arguments {
  std::string_view callee;  // for errors
  Vector<Value> positional;
  Dict named;

  void RequireEmpty() const;
};

// A built-in's arguments, matched by position or name to its parameters.
class Parameters {
 public:
  // The first `required` of `names` must be given.
  Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names,
             size_t required = 0);

  bool Has(size_t index) const { return values_[index] != nullptr; }
  // None if it was not given.
  const Value& operator[](size_t index) const;
  int64_t IntegerOr(size_t index, int64_t fallback) const;

 private:
  std::array<const Value*, 4> values_{};
};

}  // namespace ropewalk::jinja
