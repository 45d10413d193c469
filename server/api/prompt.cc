#include "server/api/request_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/text/chat/history.h"
#include "runtime/text/chat/template_probes.h"
#include "server/access/limits.h"
#include "server/registry/generation_support.h"

namespace ropewalk::server::api {
namespace {

// Follows the last message's content through the template, so that the prompt can be cut there.
constexpr std::string_view kCutMark = "ROPEWALK-CONTINUES-HERE";

Status CheckChat(const ChatPrompt& chat) {
  if (chat.messages.empty()) return InvalidArgument("the chat has no messages");
  RW_RETURN_IF_ERROR(access::CheckEntries("messages", chat.messages.size(), access::kMaxMessages));
  for (size_t i = 0; i < chat.messages.size(); ++i) {
    if (chat.messages[i].role.empty()) return InvalidArgument("messages[{}] has no role", i);
  }
  if (const int budget = chat.thinking.budget_tokens.value_or(0); budget < 0) {
    return InvalidArgument("the thinking budget is {}, but must be at least 0", budget);
  }
  return OkStatus();
}

Status CutAtMark(text::MarkedText& prompt) {
  const size_t end = prompt.text.rfind(kCutMark);
  if (end == std::string::npos) {
    return InvalidArgument("the template leaves out the last message, so it cannot be continued");
  }
  prompt.text.resize(end);
  std::erase_if(prompt.literal, [end](const text::ByteRange& range) { return range.begin >= end; });
  if (!prompt.literal.empty()) prompt.literal.back().end = std::min(prompt.literal.back().end, end);
  return OkStatus();
}

// Closes the reasoning that a template opens even though it is not wanted.
chat::Reasoning SettleReasoning(const chat::ChatDialect& dialect, bool new_turn, bool wanted,
                                std::string& text) {
  const chat::Reasoning unopened = wanted ? chat::Reasoning::kMayOpen : chat::Reasoning::kForbidden;
  if (dialect.style == chat::CallStyle::kHarmony)
    return new_turn ? unopened : chat::Reasoning::kNone;
  const chat::ReasoningTags& tags = *dialect.reasoning;
  const std::string_view end(text.data(), text.find_last_not_of(" \n") + 1);
  if (end.ends_with(tags.open)) {
    if (wanted) return chat::Reasoning::kOpen;
    text.append(tags.gap.empty() ? "" : "\n").append(tags.close).append(tags.gap);
    return chat::Reasoning::kNone;
  }
  return !new_turn || end.ends_with(tags.close) ? chat::Reasoning::kNone : unopened;
}

// After the results of calls that came with text, Gemma 4's template ends the turn and opens none.
void ReopenGemmaTurn(std::string& text) {
  if (text.ends_with("<turn|>\n")) text += "<|turn>model\n";
}

}  // namespace

StatusOr<EncodedChat> EncodeChat(const registry::ServedModel& model, const ChatPrompt& chat,
                                 std::optional<std::chrono::system_clock::time_point> now) {
  RW_RETURN_IF_ERROR(CheckChat(chat));
  EncodedChat encoded;
  RW_ASSIGN_OR_RETURN(encoded.tools, chat::CallableTools(chat.options.tools, chat.tool_choice));
  const bool has_tools = !encoded.tools.empty() || chat.tool_choice.allowed;
  const bool for_tools = has_tools && model.tool_template;
  if (!for_tools) RW_RETURN_IF_ERROR(model.chat_template.status());
  const chat::ChatTemplate& chat_template = for_tools ? *model.tool_template : *model.chat_template;
  chat::ChatDialect& dialect = encoded.dialect;
  dialect = for_tools ? model.generation->tool_dialect : model.generation->dialect;
  if (!dialect.known) dialect = chat::DetectDialect(chat_template, chat.options.variables);

  std::vector<chat::ChatMessage> messages = chat.messages;
  chat::ChatOptions options = chat.options;
  if (now) options.now = now;
  if (chat.continue_final_message) {
    messages.back().content.Append(std::string(kCutMark));
    options.add_generation_prompt = false;
  }
  std::optional<bool> thinking = chat.thinking.enabled;
  if (const std::optional<int> budget = chat.thinking.budget_tokens) {
    thinking = thinking.value_or(true) && *budget > 0;
  }
  RW_RETURN_IF_ERROR(chat::SetThinkingVariables(dialect, thinking, chat.thinking.effort, options));

  RW_ASSIGN_OR_RETURN(text::MarkedText prompt,
                      chat::RenderChat(chat_template, dialect, std::move(messages), options));
  if (chat.continue_final_message) RW_RETURN_IF_ERROR(CutAtMark(prompt));
  if (dialect.style == chat::CallStyle::kGemma && options.add_generation_prompt) {
    ReopenGemmaTurn(prompt.text);
  }
  if (dialect.reasoning) {
    encoded.reasoning = SettleReasoning(dialect, options.add_generation_prompt,
                                        thinking.value_or(true), prompt.text);
  }
  RW_ASSIGN_OR_RETURN(encoded.ids, model.tokenizer->Encode(prompt));
  return encoded;
}

int CountInstructions(const registry::ServedModel& model, const ChatPrompt& chat,
                      std::optional<std::chrono::system_clock::time_point> now,
                      std::span<const TokenId> ids) {
  ChatPrompt head = chat;
  head.messages.erase(std::ranges::find_if(head.messages,
                                           [](const chat::ChatMessage& message) {
                                             return message.role != "system" &&
                                                    message.role != "developer";
                                           }),
                      head.messages.end());
  head.messages.push_back({"user", std::string(kCutMark)});
  head.continue_final_message = false;
  const StatusOr<EncodedChat> alone = EncodeChat(model, head, now);
  if (!alone.ok()) return 0;
  return static_cast<int>(std::ranges::mismatch(ids, alone->ids).in1 - ids.begin());
}

StatusOr<std::vector<TokenId>> EncodePrompt(const registry::ServedModel& model,
                                            const Prompt& prompt, text::EncodeOptions options) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return model.tokenizer->Encode(*text, options);
  }
  if (const auto* ids = std::get_if<std::vector<TokenId>>(&prompt)) return *ids;
  if (const auto* chat = std::get_if<ChatPrompt>(&prompt)) {
    RW_ASSIGN_OR_RETURN(EncodedChat encoded, EncodeChat(model, *chat));
    return std::move(encoded.ids);
  }
  return InvalidArgument("the request has no input");
}

StatusOr<std::string> DecodeTokens(const registry::ServedModel& model, std::span<const TokenId> ids,
                                   text::DecodeOptions options) {
  RW_RETURN_IF_ERROR(access::CheckEntries("token_ids", ids.size(), access::kMaxSpelledTokens));
  const int size = std::max(model.tokenizer->vocab_size(), model.info().vocab_size);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= size) {
      return InvalidArgument("token_ids[{}] is {}, but ids go from 0 to {}", i, ids[i], size - 1);
    }
  }
  return model.tokenizer->Decode(ids, options);
}

}  // namespace ropewalk::server::api
