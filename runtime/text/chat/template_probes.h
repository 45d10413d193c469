// Renders sample chats and looks at the results, so it does not matter how a template is written.
#pragma once

#include <string>

#include "runtime/text/chat/chat_template.h"
#include "runtime/text/chat/dialect.h"

namespace ropewalk::chat {

// `variables` is for a template that renders nothing without a request's own.
ChatDialect DetectDialect(const ChatTemplate& chat_template, const JsonDocument& variables = {});

// Whether it renders a user's message, and leaves the text out.
bool IgnoresMessages(const ChatTemplate& chat_template);

bool ShowsRole(const ChatTemplate& chat_template, const ChatDialect& dialect,
               const std::string& role);
bool RendersTool(const ChatTemplate& chat_template, const ChatDialect& dialect, const Tool& tool);

}  // namespace ropewalk::chat
