// Filters, tests, methods and functions. A new one is a function and a row in its file's table.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

struct Builtin {
  std::string_view name;
  Function::Body body;
};

// These return null for a name that is not there.
inline Function::Body FindIn(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return builtin.body;
  }
  return nullptr;
}
Function::Body FindFilter(std::string_view name);
Function::Body FindSequenceFilter(std::string_view name);  // a part of FindFilter
Function::Body FindTest(std::string_view name);

// These fail for a name that is not there.
Function::Body RequireFilter(std::string_view name);
Function::Body RequireTest(std::string_view name);

// The method of a string, list or dict, bound to `self`, if Python has one of that name.
std::optional<Value> FindMethod(const Value& self, const Text& name);

// range, dict, namespace, raise_exception and strftime_now.
Dict GlobalFunctions(std::chrono::system_clock::time_point now);

}  // namespace ropewalk::jinja
