// Renders a request that a Python script wrote as JSON.
#pragma once

#include <string>
#include <string_view>

#include "runtime/text/chat_template.h"
#include "runtime/text/jinja/access.h"

namespace ropewalk::jinja {

inline Value Field(const Value& object, std::string_view key) { return GetItem(object, Text(key)); }

inline std::string StringOrEmpty(const Value& value) {
  return value.text() ? std::string(value.text()->view()) : "";
}

inline StatusOr<MarkedText> RenderRequest(std::string_view source, const Value& request,
                                          Limits limits = {}) {
  ChatTemplate::SpecialTokens tokens;
  const Value special_tokens = Field(request, "special_tokens");
  for (const auto& [name, text] : special_tokens.AsDict().entries()) {
    tokens[StringOrEmpty(name)] = StringOrEmpty(text);
  }
  std::vector<ChatMessage> messages;
  for (const Value& message : Iterate(Field(request, "messages"))) {
    messages.push_back({StringOrEmpty(Field(message, "role")),
                        StringOrEmpty(Field(message, "content")),
                        StringOrEmpty(Field(message, "fields_json"))});
  }
  const ChatOptions options{
      .add_generation_prompt = Field(request, "add_generation_prompt").IsTrue(),
      .tools_json = StringOrEmpty(Field(request, "tools_json")),
      .variables_json = StringOrEmpty(Field(request, "variables_json")),
      .now = std::chrono::system_clock::from_time_t(Field(request, "now").AsInteger()),
      .limits = limits};
  RW_ASSIGN_OR_RETURN(const ChatTemplate parsed, ChatTemplate::Parse(source, tokens));
  return parsed.Render(messages, options);
}

}  // namespace ropewalk::jinja
