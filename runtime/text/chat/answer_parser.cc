#include "runtime/text/chat/answer_parser.h"

#include <utility>

namespace ropewalk::chat {
namespace {

constexpr std::string_view kBetweenMessages = "\n\n";

bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

// A call's name is the first word after this.
std::string_view NameMarker(CallStyle style) {
  if (style == CallStyle::kQwenXml) return kXmlFunction;
  if (style == CallStyle::kGemma) return kGemmaName;
  const bool bare = style == CallStyle::kMistralArgs || style == CallStyle::kMistralIdArgs;
  return bare ? kMistralCall : "\"name\":";
}

}  // namespace

AnswerParser::AnswerParser(std::shared_ptr<const AnswerSyntax> syntax)
    : syntax_(std::move(syntax)),
      stage_(syntax_->reasoning == Reasoning::kOpen ? Stage::kReasoning : Stage::kText),
      may_reason_(syntax_->reasoning == Reasoning::kMayOpen) {
  if (syntax_->StartsWithHeader()) stage_ = Stage::kHeader;
}

void AnswerParser::Push(std::string_view text, AnswerParts& parts) {
  for (const char c : text) {
    if (stage_ == Stage::kHeader) {
      ReadHeader(c, parts);
    } else if (stage_ > Stage::kHeader) {
      ReadCall(c, parts);
    } else if (gap_.starts_with(c)) {
      gap_.remove_prefix(1);
    } else {
      gap_ = {};
      ReadProse(c, parts);
    }
  }
}

void AnswerParser::Finish(AnswerParts& parts) {
  if (stage_ > Stage::kText) return;
  for (const char c : std::exchange(held_, "")) Release(c, parts);
  if (stage_ == Stage::kText) parts.text += std::exchange(blanks_, "");
}

bool AnswerParser::WatchesForCalls() const {
  return !syntax_->openers.empty() && !(syntax_->calls_come_first && begun_);
}

AnswerParser::Found AnswerParser::FindTag() const {
  Found found = Found::kNothing;
  const auto look_for = [&](std::string_view tag, Found kind) {
    if (tag == held_) found = kind;
    if (found == Found::kNothing && tag.starts_with(held_)) found = Found::kStartOfTag;
  };
  const ReasoningTags& tags = syntax_->reasoning_tags;
  const bool in_text = stage_ == Stage::kText;
  if (!in_text || syntax_->reserves_tags) look_for(tags.close, Found::kClosingTag);
  if (!in_text) return found;
  if (may_reason_ || syntax_->reserves_tags) look_for(tags.open, Found::kOpeningTag);
  if (!WatchesForCalls()) return found;
  for (const std::string& opener : syntax_->openers) look_for(opener, Found::kOpener);
  return found;
}

void AnswerParser::ReadProse(char c, AnswerParts& parts) {
  held_ += c;
  Found found = FindTag();
  for (; found == Found::kNothing; found = FindTag()) {
    Release(held_.front(), parts);
    held_.erase(0, 1);
    if (held_.empty()) return;
  }
  if (found == Found::kStartOfTag) return;

  const std::string tag = std::exchange(held_, "");
  blanks_.clear();
  may_reason_ = false;
  if (syntax_->style == CallStyle::kHarmony) {
    stage_ = Stage::kHeader;
  } else if (found == Found::kOpener) {
    stage_ = Stage::kBeforeName;
    for (const char part : tag) ReadCall(part, parts);
  } else {
    StartProse(found == Found::kOpeningTag);
    if (found == Found::kClosingTag) gap_ = syntax_->reasoning_tags.gap;
  }
}

void AnswerParser::StartProse(bool is_thought) {
  const bool wanted = syntax_->reasoning == Reasoning::kMayOpen && !has_text_;
  stage_ = !is_thought ? Stage::kText : wanted ? Stage::kReasoning : Stage::kAside;
  begun_ = false;
  may_reason_ = false;
}

// Passes on a character that is not part of a tag.
void AnswerParser::Release(char c, AnswerParts& parts) {
  if (stage_ == Stage::kAside) return;
  if (IsBlank(c) && (!past_reasoning() || WatchesForCalls())) {
    if (begun_ || !in_reasoning()) blanks_ += c;
    return;
  }
  std::string& part = in_reasoning() ? parts.reasoning : parts.text;
  const bool goes_on = std::exchange(in_reasoning() ? has_reasoning_ : has_text_, true);
  if (goes_on && !begun_ && (in_reasoning() || syntax_->style == CallStyle::kHarmony)) {
    part += kBetweenMessages;
  }
  part.append(blanks_).push_back(c);
  blanks_.clear();
  begun_ = true;
  may_reason_ = false;
}

void AnswerParser::ReadHeader(char c, AnswerParts& parts) {
  held_ += c;
  if (!held_.ends_with(kHarmonyMessage)) return;
  const std::string text = std::exchange(held_, "");
  const HarmonyHeader header = ReadHarmonyHeader(text);
  StartProse(!header.for_user);
  if (!header.function.empty() && !syntax_->openers.empty()) {
    StartCall(std::string(header.function), parts);
  }
}

void AnswerParser::ReadCall(char c, AnswerParts& parts) {
  if (stage_ == Stage::kBeforeName) {
    const std::string_view marker = NameMarker(syntax_->style);
    held_ += c;
    while (!marker.starts_with(held_)) held_.erase(0, 1);
    if (held_ != marker) return;
    held_.clear();
    stage_ = Stage::kName;
  } else if (stage_ == Stage::kName && IsToolNameCharacter(c)) {
    held_ += c;
  } else if (stage_ == Stage::kName && !held_.empty()) {
    StartCall(std::exchange(held_, ""), parts);
  }
  if (stage_ == Stage::kArguments || (stage_ == Stage::kBeforeArguments && c == '{')) {
    ReadArguments(c, parts);
  }
}

void AnswerParser::StartCall(std::string name, AnswerParts& parts) {
  stage_ = Stage::kBeforeArguments;
  if (syntax_->style == CallStyle::kGemma) arguments_ = GemmaArguments();
  if (syntax_->style == CallStyle::kQwenXml) {
    arguments_ = XmlArguments(syntax_->TypesOf(name));
    stage_ = Stage::kArguments;
  }
  parts.calls.push_back({.index = calls_++, .name = std::move(name)});
}

void AnswerParser::ReadArguments(char c, AnswerParts& parts) {
  ToolCallDelta delta{.index = calls_ - 1};
  const bool complete =
      std::visit([&](auto& reader) { return reader.Read(c, delta.arguments); }, arguments_);
  if (!delta.arguments.empty()) Append(delta, parts.calls);
  stage_ = complete ? Stage::kBeforeName : Stage::kArguments;
}

bool JsonArguments::Read(char c, std::string& json) {
  json += c;
  if (std::exchange(escaped_, false)) return false;
  escaped_ = c == '\\';
  if (c == '"') in_string_ = !in_string_;
  if (!in_string_ && c == '{') ++depth_;
  if (!in_string_ && c == '}') --depth_;
  return depth_ == 0;
}

}  // namespace ropewalk::chat
