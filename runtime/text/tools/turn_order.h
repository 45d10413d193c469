// Reshapes a chat into turns that a template shows whole. What is added to the end of a chat
// changes nothing before its last turn, so the cached prefix stays.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/text/grammar/json.h"
#include "runtime/text/tools/dialect.h"

namespace ropewalk {

struct ChatTurn {
  std::string role;
  std::string content;
  grammar::Json fields = grammar::Json::object();  // without the calls
  std::vector<grammar::Json> calls;                // each has an id, a name and arguments
};
using ChatTurns = std::vector<ChatTurn>;

// Gives each result the id of one of the calls before it. One without a call becomes the user's.
void MatchResults(ChatTurns& turns);
// The user tells what was said in this role.
void QuoteAsUser(ChatTurn& turn);
// The results must be matched.
void ArrangeTurns(const TurnRules& rules, ChatTurns& turns);
// Moves results, and the answer after them, into the message that has their calls.
void EmbedResults(ChatTurns& turns);

// Puts an empty line between the two, if neither is empty.
void AppendParagraph(const std::string& paragraph, std::string& text);

}  // namespace ropewalk
