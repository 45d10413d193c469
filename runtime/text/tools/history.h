#pragma once

#include <vector>

#include "base/status.h"
#include "runtime/text/chat_template.h"
#include "runtime/text/tools/dialect.h"

namespace ropewalk {

// Renders a chat in a form that the template shows whole. Arguments become objects, and ids get the
// length that the template insists on. For a template that does not render tools, they move into
// the messages' text with their calls and results, in Qwen's style. The tools must be valid.
StatusOr<MarkedText> RenderChat(const ChatTemplate& chat_template, const ChatDialect& dialect,
                                std::vector<ChatMessage> messages, ChatOptions options);

}  // namespace ropewalk
