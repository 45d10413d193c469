#pragma once

#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// Runs a template's statements. The thread must have a Budget. Throws Error.
Text Render(const Program& program, const Dict& variables);

}  // namespace ropewalk::jinja
