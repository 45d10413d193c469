#include "server/generation/generation_request.h"

namespace ropewalk {

void Append(const ChoicePiece& piece, ChoicePiece& whole) {
  whole.index = piece.index;
  whole.text += piece.text;
  whole.reasoning += piece.reasoning;
  whole.token_ids.insert(whole.token_ids.end(), piece.token_ids.begin(), piece.token_ids.end());
  whole.logprobs.insert(whole.logprobs.end(), piece.logprobs.begin(), piece.logprobs.end());
  for (const ToolCallDelta& delta : piece.tool_calls) Append(delta, whole.tool_calls);
  whole.finish_reason = piece.finish_reason;
  whole.stop_string = piece.stop_string;
}

}  // namespace ropewalk
