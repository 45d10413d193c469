// Some templates want a chat's calls and results grouped otherwise than OpenAI's API groups them.
// The messages' fields must be JSON objects, and their calls must have names.
#pragma once

#include <vector>

#include "base/status.h"
#include "runtime/text/chat_template.h"

namespace ropewalk {

// Gives each call a message of its own, with its result right after it.
Status SplitCalls(std::vector<ChatMessage>& messages);

// Moves results, and the answer after them, into the message that has their calls.
Status EmbedResults(std::vector<ChatMessage>& messages);

}  // namespace ropewalk
