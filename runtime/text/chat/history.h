#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/chat/chat.h"
#include "runtime/text/chat/chat_template.h"
#include "runtime/text/chat/dialect.h"

namespace ropewalk::chat {

// Reshapes a chat into turns that a template shows whole. What is added to the end of a chat
// changes nothing before its last turn, so the cached prefix stays.
inline constexpr char kBetweenParagraphs[] = "\n\n";

using ChatTurns = std::vector<ChatMessage>;

// Gives each result the id of one of the calls before it. One without a call becomes the user's.
void MatchResults(ChatTurns& turns);
// The user tells what was said in this role.
void QuoteAsUser(ChatMessage& turn);
// The results must be matched.
void ArrangeTurns(const TurnRules& rules, ChatTurns& turns);
// Moves results, and the answer after them, into the message that has their calls.
void EmbedResults(ChatTurns& turns);

// Sets the variables by which templates turn reasoning on or off, and set its effort. `effort` is
// empty, or one of kEfforts, which becomes the nearest that the template takes.
Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options);

// Renders a chat in a form that the template shows whole. Ids get the length that the template
// insists on. For a template that does not render tools, they move into the messages' text with
// their calls and results, in Qwen's style. The tools must be valid.
StatusOr<text::MarkedText> RenderChat(const ChatTemplate& chat_template, const ChatDialect& dialect,
                                      std::vector<ChatMessage> turns, ChatOptions options);

}  // namespace ropewalk::chat
