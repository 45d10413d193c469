// Renders a request that a Python script wrote as JSON, whose chat may have any shape.
#pragma once

#include <string_view>

#include "runtime/text/chat/chat_template.h"
#include "runtime/text/jinja/operations.h"

namespace ropewalk::jinja {

inline StatusOr<text::MarkedText> RenderRequest(std::string_view source, JsonView request,
                                                Limits limits = {}) {
  chat::ChatTemplate::SpecialTokens tokens;
  for (const auto& [name, text] : request["special_tokens"].Members())
    tokens.emplace(name, text.String());
  const chat::ChatOptions options{
      .add_generation_prompt = *request["add_generation_prompt"].Bool(),
      .variables = request["variables"].ObjectCopy(),
      .now = std::chrono::system_clock::from_time_t(*request["now"].Int()),
      .limits = limits};
  RW_ASSIGN_OR_RETURN(const chat::ChatTemplate parsed, chat::ChatTemplate::Parse(source, tokens));
  const auto bind = [&](Dict& variables) {
    for (const char* name : {"messages", "tools"})
      variables.Set(Text(name), FromJson(request[name], name));
  };
  return parsed.RenderValues(bind, options);
}

}  // namespace ropewalk::jinja
