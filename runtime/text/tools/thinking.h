#pragma once

#include <optional>
#include <string_view>

#include "base/status.h"
#include "runtime/text/chat_template.h"
#include "runtime/text/tools/dialect.h"

namespace ropewalk {

// Sets the variables by which templates turn reasoning on or off, and set its effort. `effort` is
// empty, or one of kEfforts, which becomes the nearest that the template takes.
Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options);

}  // namespace ropewalk
