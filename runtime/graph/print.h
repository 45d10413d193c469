#pragma once

#include <string>

#include "runtime/graph/passes.h"

namespace ropewalk::graph {

// The module as text, with main first, cut at kMaxTextBytes. `plan` is main's.
std::string Print(const Module& module, const BufferPlan* plan = nullptr);

}  // namespace ropewalk::graph
