#include "runtime/text/tools/answer_syntax.h"

#include "runtime/text/tools/harmony.h"

namespace ropewalk {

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

std::vector<std::string> LlamaCallStarts(const Tool& tool) {
  std::vector<std::string> starts;
  for (const std::string_view space : {" ", ""}) {
    const std::string rest = fmt::format(R"("name":{0}"{1}",{0}"parameters")", space, tool.name);
    starts.push_back("{" + rest);
    starts.push_back(fmt::format(R"({{"type":{0}"function",{0}{1})", space, rest));
  }
  return starts;
}

std::vector<std::string> CallOpeners(CallStyle style, std::span<const Tool> tools) {
  std::vector<std::string> openers = {std::string(CallTags(style).front())};
  // Qwen3-Coder sometimes leaves out the tag before its first function.
  if (style == CallStyle::kQwenXml) openers.emplace_back(kXmlFunction);
  if (style != CallStyle::kLlama) return openers;
  for (const Tool& tool : tools) {
    for (const std::string& start : LlamaCallStarts(tool)) openers.push_back(start);
  }
  return openers;
}

}  // namespace ropewalk
