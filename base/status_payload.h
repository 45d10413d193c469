// Attaches a named value to an error, for the layer that reports it.
#pragma once

#include <absl/strings/cord.h>

#include <string_view>

#include "base/status.h"

namespace ropewalk {

// It copies from a view, since GCC and Clang disagree on the name of Cord's moving constructor.
inline Status WithPayload(Status error, const char* name, std::string_view value) {
  error.SetPayload(name, absl::Cord(absl::string_view(value.data(), value.size())));
  return error;
}

}  // namespace ropewalk
