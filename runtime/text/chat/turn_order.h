// Reshapes a chat into turns that a template shows whole. What is added to the end of a chat
// changes nothing before its last turn, so the cached prefix stays.
#pragma once

#include <vector>

#include "runtime/text/chat/chat.h"
#include "runtime/text/chat/dialect.h"

namespace ropewalk {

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

}  // namespace ropewalk
