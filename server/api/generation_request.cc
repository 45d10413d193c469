#include "server/api/generation_request.h"

namespace ropewalk::server::api {

size_t GenerationRequest::SettingsBytes() const {
  size_t bytes = output_format.source.size() + model.size() + cache_salt.size() +
                 fingerprint.size() + stop_token_ids.size() * sizeof(TokenId) +
                 sampling.logit_bias.size() * sizeof(sampling.logit_bias[0]);
  for (const std::string& text : output_format.choices) bytes += sizeof(std::string) + text.size();
  for (const std::string& text : stop) bytes += sizeof(std::string) + text.size();
  return bytes;
}

int64_t IndexBytes(const Prompt& prompt) {
  const auto* chat = std::get_if<ChatPrompt>(&prompt);
  if (chat == nullptr) return 0;
  int64_t bytes = chat->options.variables.index_bytes();
  for (const chat::Tool& tool : chat->options.tools) bytes += tool.parameters.index_bytes();
  return bytes;
}

void Append(const ChoicePiece& piece, ChoicePiece& whole) {
  whole.index = piece.index;
  whole.text += piece.text;
  whole.reasoning += piece.reasoning;
  whole.token_ids.insert(whole.token_ids.end(), piece.token_ids.begin(), piece.token_ids.end());
  whole.logprobs.insert(whole.logprobs.end(), piece.logprobs.begin(), piece.logprobs.end());
  for (const chat::ToolCallDelta& delta : piece.tool_calls) chat::Append(delta, whole.tool_calls);
  whole.finish_reason = piece.finish_reason;
  whole.stop_string = piece.stop_string;
}

void Append(const GenerationEvent& event, GenerationEvent& whole) {
  if (event.header) whole.header = event.header;
  if (event.usage) whole.usage = event.usage;
  whole.prompt_logprobs.insert(whole.prompt_logprobs.end(), event.prompt_logprobs.begin(),
                               event.prompt_logprobs.end());
  for (const ChoicePiece& piece : event.choices) {
    if (std::ssize(whole.choices) <= piece.index) whole.choices.resize(piece.index + 1);
    Append(piece, whole.choices[piece.index]);
  }
}

}  // namespace ropewalk::server::api
