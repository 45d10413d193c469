#include "runtime/text/chat/arguments.h"

#include <utility>

#include "runtime/text/grammar/pattern.h"

namespace ropewalk::chat {

RawText::RawText(grammar::Speller& speller, std::string_view delimiter, std::string_view excluded)
    : speller_(speller) {
  grammar::Budget& budget = speller.builder().budget();
  std::string unwanted = fmt::format("[^]*{}[^]*", grammar::EscapePattern(delimiter));
  if (!excluded.empty()) unwanted.append("|").append(excluded);
  allowed_ =
      grammar::Subtract(grammar::AnyText(),
                        grammar::CompilePattern(unwanted, grammar::Match::kWhole, budget), budget);
}

grammar::Expr RawText::In(const grammar::Dfa& language) {
  return speller_.Text(grammar::Intersect(language, allowed_, speller_.builder().budget()));
}

grammar::Expr RawText::OfLength(grammar::Count length) {
  if (length != grammar::Count()) return speller_.Text(allowed_, length);
  if (any_ == grammar::kNever) any_ = speller_.Text(allowed_);
  return any_;
}

bool RawTextReader::Read(char c, std::string& text) {
  if (c != delimiter_[matched_]) text += delimiter_.substr(0, std::exchange(matched_, 0));
  if (c != delimiter_[matched_]) {
    text += c;
    return false;
  }
  matched_ = (matched_ + 1) % delimiter_.size();
  return matched_ == 0;
}

void AppendEscaped(std::string_view text, std::string& json) {
  for (const char c : text) {
    if (c == '"' || c == '\\' || static_cast<uint8_t>(c) < 0x20) {
      json += grammar::JsonEscape(c);
    } else {
      json += c;
    }
  }
}

}  // namespace ropewalk::chat
