#include "runtime/text/tokenizer/text_stream.h"

#include <algorithm>
#include <utility>

namespace ropewalk::text {

size_t StopMatcher::Pattern::Next(size_t state, char byte) const {
  while (state > 0 && text[state] != byte) state = fallback[state - 1];
  return text[state] == byte ? state + 1 : 0;
}

StopMatcher::StopMatcher(std::vector<std::string> stops) {
  for (std::string& stop : stops) {
    if (stop.empty()) continue;
    Pattern& pattern = patterns_.emplace_back();
    pattern.text = std::move(stop);
    pattern.fallback.resize(pattern.text.size());
    for (size_t i = 1; i < pattern.text.size(); ++i) {
      pattern.fallback[i] = pattern.Next(pattern.fallback[i - 1], pattern.text[i]);
    }
  }
}

std::string StopMatcher::Push(std::string_view text) {
  if (match_) return {};
  size_t read = 0;
  for (; read < text.size() && !match_; ++read) {
    for (size_t i = 0; i < patterns_.size(); ++i) {
      Pattern& pattern = patterns_[i];
      pattern.matched = pattern.Next(pattern.matched, text[read]);
      if (pattern.matched < pattern.text.size()) continue;
      if (!match_ || pattern.matched > patterns_[*match_].matched) match_ = i;
    }
  }
  buffer_ += text.substr(0, read);

  size_t held = 0;
  for (const Pattern& pattern : patterns_) held = std::max(held, pattern.matched);
  if (match_) held = patterns_[*match_].matched;

  std::string certain = buffer_.substr(released_, buffer_.size() - held - released_);
  released_ += certain.size();
  // Erasing on every call would be quadratic while a long stop string is nearly matched.
  if (released_ >= held) buffer_.erase(0, std::exchange(released_, 0));
  return certain;
}

std::string StopMatcher::Finish() {
  if (match_) return {};
  for (Pattern& pattern : patterns_) pattern.matched = 0;
  return Push({});
}

std::optional<std::string_view> StopMatcher::match() const {
  if (!match_) return std::nullopt;
  return patterns_[*match_].text;
}

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const int32_t> prompt,
                       std::vector<std::string> stops, DecodeOptions options)
    : tokenizer_(&tokenizer), options_(options), stops_(std::move(stops)) {
  strip_space_ = tokenizer.strips_leading_space() &&
                 std::ranges::all_of(prompt, [this](int32_t id) { return Visible(id).empty(); });
}

std::string TextStream::Push(int32_t id) {
  std::string_view bytes = Visible(id);
  if (bytes.empty()) return {};
  if (std::exchange(strip_space_, false) && bytes.front() == ' ') bytes.remove_prefix(1);
  return stops_.Push(characters_.Push(bytes));
}

std::string TextStream::Finish() {
  std::string text = stops_.Push(characters_.Finish());
  text += stops_.Finish();
  return text;
}

std::string_view TextStream::Visible(int32_t id) const {
  if (options_.skip_special && tokenizer_->IsSpecial(id)) return {};
  return tokenizer_->TokenBytes(id);
}

}  // namespace ropewalk::text
