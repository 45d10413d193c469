// The tags that one answer may hold. Its grammar and its parser both work from this.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/chat/chat.h"
#include "runtime/text/chat/dialect.h"
#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/json_schema.h"

namespace ropewalk::chat {

enum class Reasoning {
  kNone,
  kMayOpen,    // the answer may start with the opening tag
  kOpen,       // the prompt ends with it
  kForbidden,  // the model might open it, and must not
};

struct AnswerSyntax {
  // The tags that the parser looks for, which a tokenizer may have as special tokens.
  std::vector<std::string_view> Tags() const;
  // Whether the prompt ends where a Harmony header begins, and not inside a message.
  bool StartsWithHeader() const {
    return style == CallStyle::kHarmony && reasoning != Reasoning::kNone;
  }
  // Those that free text may not hold, if `reserves_tags`.
  std::vector<std::string_view> ReservedTags() const;
  const grammar::PropertyTypes& TypesOf(std::string_view tool) const;

  Reasoning reasoning = Reasoning::kNone;
  ReasoningTags reasoning_tags;
  CallStyle style = CallStyle::kQwen;
  // Where one of these is written, the text ends and the calls begin. Empty if there are none.
  std::vector<std::string> openers;
  // Whether they count only before any text. JSON, for one, may hold a tag in a string.
  bool calls_come_first = false;
  // Whether the reasoning's tags are looked for all through the text.
  bool reserves_tags = false;
  // By tool, for a style that does not show its values' types.
  std::map<std::string, grammar::PropertyTypes, std::less<>> parameter_types;
};

// The tags that calls are written with.
std::vector<std::string_view> CallTags(CallStyle style);

// A Llama call need not have a tag, so it is known by these ways to start one of a tool.
std::vector<std::string> LlamaCallStarts(const CallableTool& tool);

std::vector<std::string> CallOpeners(CallStyle style, std::span<const CallableTool> tools);

// In Harmony, the format of gpt-oss, an answer is a row of messages. Each has a header that names
// its channel and, for a call, its recipient. The prompt ends where the first header begins:
//   <|channel|>analysis<|message|>Hm.<|end|><|start|>assistant
//   <|channel|>commentary to=functions.f <|constrain|>json<|message|>{}
// The last message has no <|end|>: an end token, <|return|> or <|call|>, closes it.

inline constexpr std::string_view kHarmonyStart = "<|start|>";
inline constexpr std::string_view kHarmonyChannel = "<|channel|>";
inline constexpr std::string_view kHarmonyConstrain = "<|constrain|>";
inline constexpr std::string_view kHarmonyMessage = "<|message|>";
inline constexpr std::string_view kHarmonyEnd = "<|end|>";

struct HarmonyHeader {
  bool for_user = false;      // otherwise the model is thinking, or calling
  std::string_view function;  // empty unless it calls one of the request's tools
};

HarmonyHeader ReadHarmonyHeader(std::string_view header);

// The grammars of headers, each up to its message's content. The builder must outlive it.
class HarmonyHeaders {
 public:
  // A call is allowed in the analysis channel, where models sometimes make it, if they `may_think`.
  HarmonyHeaders(grammar::GrammarBuilder& builder, bool may_think);

  // From one message's content to the next one's header.
  grammar::Expr Next();
  grammar::Expr Analysis() { return Plain("analysis", grammar::kEmpty); }
  // What the user is told before a call.
  grammar::Expr Preamble() { return Plain("commentary", grammar::kEmpty); }
  grammar::Expr Final(bool is_json) { return Plain("final", is_json ? type_ : grammar::kEmpty); }
  grammar::Expr Call(std::string_view function);

 private:
  grammar::Expr Channel(std::string_view name);
  grammar::Expr Plain(std::string_view channel, grammar::Expr type);

  grammar::GrammarBuilder& b_;
  grammar::Expr call_channel_;
  grammar::Expr type_;
  grammar::Expr message_;
};

}  // namespace ropewalk::chat
