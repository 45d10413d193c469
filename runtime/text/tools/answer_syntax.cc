#include "runtime/text/tools/answer_syntax.h"

namespace ropewalk {

std::vector<std::string_view> AnswerSyntax::Tags() const {
  std::vector<std::string_view> tags;
  if (!openers.empty()) tags = CallTags(style);
  if (reasoning == Reasoning::kMayOpen) tags.push_back(reasoning_tags.open);
  if (reasoning == Reasoning::kMayOpen || reasoning == Reasoning::kOpen) {
    tags.push_back(reasoning_tags.close);
  }
  return tags;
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
  if (style != CallStyle::kLlama) return openers;
  for (const Tool& tool : tools) {
    for (const std::string& start : LlamaCallStarts(tool)) openers.push_back(start);
  }
  return openers;
}

}  // namespace ropewalk
