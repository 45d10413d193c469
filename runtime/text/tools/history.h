#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/chat_template.h"
#include "runtime/text/tools/dialect.h"

namespace ropewalk {

// Brings a chat's tools, calls and results into the form that a template takes. Arguments become
// objects, and ids get the length that the template insists on. For a template that does not render
// tools, all of them move into the messages' text, in Qwen's style. The tools must be valid.
Status FitToDialect(const ChatDialect& dialect, std::vector<ChatMessage>& messages,
                    ChatOptions& options);

// Sets the variables by which templates turn reasoning on or off, and Harmony's effort. `effort` is
// empty, or one of those of OpenAI's API.
Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options);

}  // namespace ropewalk
