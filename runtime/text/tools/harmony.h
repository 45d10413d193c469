// In Harmony, the format of gpt-oss, an answer is a row of messages. Each has a header that names
// its channel and, for a call, its recipient. The prompt ends where the first header begins:
//   <|channel|>analysis<|message|>Hm.<|end|><|start|>assistant
//   <|channel|>commentary to=functions.f <|constrain|>json<|message|>{}
// The last message has no <|end|>: an end token, <|return|> or <|call|>, closes it.
#pragma once

#include <string_view>

#include "runtime/text/grammar/grammar.h"

namespace ropewalk {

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

}  // namespace ropewalk
