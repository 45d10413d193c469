#include "server/generation/generation_request.h"

namespace ropewalk {

size_t GenerationRequest::SettingsBytes() const {
  size_t bytes = output_format.source.size() + model.size() + cache_salt.size() +
                 fingerprint.size() + stop_token_ids.size() * sizeof(TokenId) +
                 sampling.logit_bias.size() * sizeof(sampling.logit_bias[0]);
  for (const std::string& text : output_format.choices) bytes += sizeof(std::string) + text.size();
  for (const std::string& text : stop) bytes += sizeof(std::string) + text.size();
  return bytes;
}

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
