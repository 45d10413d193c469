#include "runtime/text/tools/answer_parser.h"

#include <utility>

namespace ropewalk {
namespace {

bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

// A call's name is the first word after this.
std::string_view NameMarker(CallStyle style) {
  const bool bare = style == CallStyle::kMistralArgs || style == CallStyle::kMistralIdArgs;
  return bare ? kMistralCall : "\"name\":";
}

}  // namespace

AnswerParser::AnswerParser(std::shared_ptr<const AnswerSyntax> syntax)
    : syntax_(std::move(syntax)),
      stage_(syntax_->reasoning == Reasoning::kOpen ? Stage::kReasoning : Stage::kText),
      may_reason_(syntax_->reasoning == Reasoning::kMayOpen) {}

void AnswerParser::Push(std::string_view text, AnswerParts& parts) {
  for (const char c : text) {
    if (stage_ > Stage::kText) {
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
  if (in_reasoning() || may_reason_) {
    const ReasoningTags& tags = syntax_->reasoning_tags;
    const std::string_view tag = in_reasoning() ? tags.close : tags.open;
    if (tag == held_) return Found::kReasoningTag;
    if (tag.starts_with(held_)) found = Found::kStartOfTag;
  }
  if (in_reasoning() || !WatchesForCalls()) return found;
  for (const std::string& opener : syntax_->openers) {
    if (opener == held_) return Found::kOpener;
    if (opener.starts_with(held_)) found = Found::kStartOfTag;
  }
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
  begun_ = false;
  may_reason_ = false;
  if (found == Found::kOpener) {
    stage_ = Stage::kBeforeName;
    for (const char part : tag) ReadCall(part, parts);
  } else if (in_reasoning()) {
    stage_ = Stage::kText;
    gap_ = syntax_->reasoning_tags.gap;
  } else {
    stage_ = Stage::kReasoning;
  }
}

// Passes on a character that is not part of a tag.
void AnswerParser::Release(char c, AnswerParts& parts) {
  if (IsBlank(c) && (!past_reasoning() || WatchesForCalls())) {
    if (begun_ || !in_reasoning()) blanks_ += c;
    return;
  }
  std::string& part = in_reasoning() ? parts.reasoning : parts.text;
  part.append(blanks_).push_back(c);
  blanks_.clear();
  begun_ = true;
  may_reason_ = false;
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
    parts.calls.push_back({.index = calls_++, .name = std::exchange(held_, "")});
    stage_ = Stage::kBeforeArguments;
  } else if (stage_ == Stage::kArguments || (stage_ == Stage::kBeforeArguments && c == '{')) {
    ReadArguments(c, parts);
  }
}

void AnswerParser::ReadArguments(char c, AnswerParts& parts) {
  Append({.index = calls_ - 1, .arguments = {c}}, parts.calls);
  if (std::exchange(escaped_, false)) return;
  escaped_ = c == '\\';
  if (c == '"') in_string_ = !in_string_;
  if (!in_string_ && c == '{') ++depth_;
  if (!in_string_ && c == '}') --depth_;
  stage_ = depth_ > 0 ? Stage::kArguments : Stage::kBeforeName;
}

}  // namespace ropewalk
