#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/chat/chat_template.h"
#include "runtime/text/chat/dialect.h"

namespace ropewalk {

// Sets the variables by which templates turn reasoning on or off, and set its effort. `effort` is
// empty, or one of kEfforts, which becomes the nearest that the template takes.
Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options);

// Renders a chat in a form that the template shows whole. Ids get the length that the template
// insists on. For a template that does not render tools, they move into the messages' text with
// their calls and results, in Qwen's style. The tools must be valid.
StatusOr<MarkedText> RenderChat(const ChatTemplate& chat_template, const ChatDialect& dialect,
                                std::vector<ChatMessage> turns, ChatOptions options);

}  // namespace ropewalk
