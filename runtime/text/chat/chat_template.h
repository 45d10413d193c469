// A model's Jinja chat template, rendered to the bytes that transformers renders.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/chat/chat.h"
#include "runtime/text/jinja/budget.h"
#include "runtime/text/tokenizer/marked_text.h"

namespace ropewalk::jinja {
class Dict;
struct Program;
}  // namespace ropewalk::jinja

namespace ropewalk::chat {

struct ChatOptions {
  bool add_generation_prompt = true;
  std::vector<Tool> tools;
  bool lists_no_tools = false;  // whether none are shown as an empty list, and not as none
  // Empty, or an object of further variables, such as {"enable_thinking": false}. It may not name
  // messages, tools, add_generation_prompt, a special token or a built-in function.
  JsonDocument variables;
  // These win over those: enable_thinking and thinking, and reasoning_effort.
  std::optional<bool> thinking;
  std::string_view effort;
  // What strftime_now() reports, in the local time zone. Unset means now.
  std::optional<std::chrono::system_clock::time_point> now;
  // On the work and memory of this rendering.
  jinja::Limits limits;
};

// Immutable and cheap to copy. Any number of threads may render at once. The most deeply nested
// template needs up to 2 MiB of stack.
class ChatTemplate {
 public:
  // From a variable's name to its text: {"bos_token", "<s>"}. Leave out those the model lacks.
  using SpecialTokens = std::map<std::string, std::string>;

  // Bad syntax is InvalidArgument and unsupported syntax is Unimplemented; both give the line.
  static StatusOr<ChatTemplate> Parse(std::string_view source, SpecialTokens special_tokens = {});

  // The template sees messages and tools in the shapes of OpenAI's chat API.
  // Every string of the request is marked literal in the result, except the well-known role names,
  // from which some templates build special tokens. A request that the template refuses or fails
  // on is InvalidArgument; one that exceeds a limit is ResourceExhausted, and one that reaches an
  // unsupported filter or method is Unimplemented.
  StatusOr<text::MarkedText> Render(const std::vector<ChatMessage>& messages,
                                    const ChatOptions& options = {}) const;
  // For a chat of any shape. `bind` sets the variables messages and tools, within the limits.
  StatusOr<text::MarkedText> RenderValues(const std::function<void(jinja::Dict&)>& bind,
                                          const ChatOptions& options) const;

  const std::string& source() const { return *source_; }

 private:
  ChatTemplate(std::string_view source, SpecialTokens special_tokens);

  std::shared_ptr<const jinja::Program> program_;
  std::shared_ptr<const std::string> source_;
  SpecialTokens special_tokens_;
};

}  // namespace ropewalk::chat
