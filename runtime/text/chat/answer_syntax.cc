#include "runtime/text/chat/answer_syntax.h"

#include <algorithm>

namespace ropewalk::chat {
namespace {

using grammar::Expr;

constexpr std::string_view kToFunction = " to=functions.";

}  // namespace

std::vector<std::string_view> AnswerSyntax::Tags() const {
  std::vector<std::string_view> tags = ReservedTags();
  if (!openers.empty() || StartsWithHeader()) {
    for (const std::string_view tag : CallTags(style)) tags.push_back(tag);
  }
  if (reasoning == Reasoning::kMayOpen) tags.push_back(reasoning_tags.mark());
  if (reasoning == Reasoning::kMayOpen || reasoning == Reasoning::kOpen) {
    tags.push_back(reasoning_tags.close);
  }
  return tags;
}

std::vector<std::string_view> AnswerSyntax::ReservedTags() const {
  if (!reserves_tags) return {};
  if (style == CallStyle::kHarmony) return CallTags(style);
  return {reasoning_tags.mark(), reasoning_tags.close};
}

const grammar::PropertyTypes& AnswerSyntax::TypesOf(std::string_view tool) const {
  static const grammar::PropertyTypes unknown{.others = grammar::kAnyType};
  const auto found = parameter_types.find(tool);
  return found != parameter_types.end() ? found->second : unknown;
}

std::vector<std::string_view> CallTags(CallStyle style) {
  switch (style) {
    case CallStyle::kQwen:
      return {kQwenCall, kQwenCallEnd};
    case CallStyle::kLlama:
      return {kLlamaCall};
    case CallStyle::kMistralList:
      return {kMistralCall};
    case CallStyle::kMistralArgs:
      return {kMistralCall, kMistralArguments};
    case CallStyle::kMistralIdArgs:
      return {kMistralCall, kMistralArguments, kMistralId};
    case CallStyle::kQwenXml:
      return {kQwenCall, kQwenCallEnd, kXmlFunction};
    case CallStyle::kGemma:
      return {kGemmaCall, kGemmaCallEnd, kGemmaQuote};
    case CallStyle::kHarmony:
      return {kHarmonyEnd, kHarmonyStart, kHarmonyChannel, kHarmonyConstrain, kHarmonyMessage};
  }
  return {};
}

std::vector<std::string> LlamaCallStarts(const CallableTool& tool) {
  std::vector<std::string> starts;
  for (const std::string_view space : {" ", ""}) {
    const std::string rest = fmt::format(R"("name":{0}"{1}",{0}"parameters")", space, tool.name);
    starts.push_back("{" + rest);
    starts.push_back(fmt::format(R"({{"type":{0}"function",{0}{1})", space, rest));
  }
  return starts;
}

std::vector<std::string> CallOpeners(CallStyle style, std::span<const CallableTool> tools) {
  std::vector<std::string> openers = {std::string(CallTags(style).front())};
  // Qwen3-Coder sometimes leaves out the tag before its first function.
  if (style == CallStyle::kQwenXml) openers.emplace_back(kXmlFunction);
  if (style != CallStyle::kLlama) return openers;
  for (const CallableTool& tool : tools) {
    for (const std::string& start : LlamaCallStarts(tool)) openers.push_back(start);
  }
  return openers;
}

HarmonyHeader ReadHarmonyHeader(std::string_view header) {
  constexpr size_t kAbsent = std::string_view::npos;
  if (const size_t at = header.find(kToFunction); at != kAbsent) {
    const std::string_view rest = header.substr(at + kToFunction.size());
    return {.function = {rest.begin(), std::ranges::find_if_not(rest, IsToolNameCharacter)}};
  }
  // The smaller model sometimes names a stray channel before the one that it means.
  const size_t at = header.rfind(kHarmonyChannel);
  const std::string_view channel = at == kAbsent ? "" : header.substr(at + kHarmonyChannel.size());
  const bool has_recipient = header.find(" to=") != kAbsent;
  return {channel.starts_with("final") || !(channel.starts_with("analysis") || has_recipient)};
}

HarmonyHeaders::HarmonyHeaders(grammar::GrammarBuilder& builder, bool may_think)
    : b_(builder),
      call_channel_(
          b_.Choice({Channel("commentary"), may_think ? Channel("analysis") : grammar::kNever})),
      type_(b_.Choice(
          {grammar::kEmpty, b_.Text(" json"),
           b_.Sequence({b_.Optional(b_.Text(" ")), b_.Text(kHarmonyConstrain), b_.Text("json")})})),
      message_(b_.Text(kHarmonyMessage)) {}

Expr HarmonyHeaders::Next() {
  return b_.Text(fmt::format("{}{}assistant", kHarmonyEnd, kHarmonyStart));
}

Expr HarmonyHeaders::Channel(std::string_view name) {
  return b_.Text(fmt::format("{}{}", kHarmonyChannel, name));
}

Expr HarmonyHeaders::Plain(std::string_view channel, Expr type) {
  return b_.Sequence({Channel(channel), type, message_});
}

// The template puts the recipient before the channel, and the models mostly after it.
Expr HarmonyHeaders::Call(std::string_view function) {
  const Expr to = b_.Text(fmt::format("{}{}", kToFunction, function));
  const Expr either =
      b_.Choice({b_.Sequence({to, call_channel_}), b_.Sequence({call_channel_, to})});
  return b_.Sequence({either, type_, message_});
}

}  // namespace ropewalk::chat
