// A conversation and its tools, as every protocol gives them and every template is shown them.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json.h"
#include "base/status.h"

namespace ropewalk::chat {

inline constexpr size_t kMaxTools = 512;
inline constexpr size_t kMaxToolNameLength = 128;
inline constexpr size_t kMaxCallsInMessage = 1024;

struct TextPart {
  std::string text;
};
using ContentPart = std::variant<TextPart>;

// What a message says. Chats are reshaped through Append alone, so any kind of part survives that.
class Content {
 public:
  Content() = default;
  // NOLINTBEGIN(google-explicit-constructor): text is content.
  Content(std::string text);
  Content(const char* text) : Content(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  bool empty() const { return parts_.empty(); }
  // Puts `separator` between the two, if neither is empty.
  Content& Append(Content more, const char* separator = "");
  // What stands for the parts in a prompt.
  std::string Text() const;

 private:
  std::vector<ContentPart> parts_;  // no text is empty, or follows another
};

struct ToolCall {
  // A call that was cut short stays in the history, and the model should see what went wrong. So
  // what is not an object becomes {"invalid_arguments": TEXT}.
  JsonDocument ParsedArguments() const;

  std::string id;  // of any form; it is fitted to the template
  std::string name;
  std::string arguments;  // as the model wrote them
};

struct ToolResponse {
  std::string name;
  Content content;
};

// A template is not shown the fields that are empty, apart from the content.
struct ChatMessage {
  std::string role;
  Content content;
  std::string reasoning;
  std::string name;
  std::optional<std::string> tool_call_id;  // in a result
  std::vector<ToolCall> calls;
  // Set by RenderChat, for the templates that look for reasoning or results here.
  Content thinking;
  std::vector<ToolResponse> responses;
};

struct Tool {
  std::string name;
  std::optional<std::string> description;
  JsonDocument parameters;  // a JSON Schema, or empty
  bool strict = false;
  bool deferred = false;  // whether it is shown by the message that introduces it
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired, kNamed };
  Mode mode = Mode::kAuto;
  std::string name;                              // for kNamed
  bool parallel = true;                          // whether one answer may hold several calls
  std::optional<std::set<std::string>> allowed;  // the others are shown, and cannot be called
};

// A call's first delta has its id and its whole name, and later ones have neither. The `arguments`
// of its deltas add up to a JSON object, unless the output is cut short.
struct ToolCallDelta {
  int index = 0;
  std::string id;
  std::string name;
  std::string arguments;
  bool operator==(const ToolCallDelta&) const = default;
};

// Extends the last of `calls`, or starts the next.
inline void Append(const ToolCallDelta& delta, std::vector<ToolCallDelta>& calls) {
  if (calls.empty() || calls.back().index != delta.index) return calls.push_back(delta);
  calls.back().arguments += delta.arguments;
}

// A call's name is read up to the first character that is not one of these.
constexpr bool IsToolNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_-.:/").find(c) != std::string_view::npos;
}

// What an answer's grammar needs of a tool. As text, the schema is a key to the cache of grammars.
struct CallableTool {
  std::string name;
  std::string parameters_json;
  bool strict = false;
};

// Checks the tools, and that `choice` can be met. Returns those that it allows.
StatusOr<std::vector<CallableTool>> CallableTools(std::span<const Tool> offered,
                                                  const ToolChoice& choice);

// Letters and digits that depend on `source` alone.
std::string CallIdFrom(std::string_view source, size_t length);

}  // namespace ropewalk::chat
