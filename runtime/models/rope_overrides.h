#pragma once

#include <string>

namespace ropewalk {

// RoPE settings that take the place of the model's own. Empty or 0 leaves a setting as it is.
struct RopeOverrides {
  std::string scaling;  // none, linear, yarn, llama3 or longrope
  double factor = 0;
  double base = 0;
  double alpha = 0;          // NTK scaling of the base
  int original_context = 0;  // that the model had before scaling
  bool operator==(const RopeOverrides&) const = default;
};

}  // namespace ropewalk
