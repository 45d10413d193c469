#include "runtime/text/text_stream.h"

#include <algorithm>
#include <utility>

namespace ropewalk {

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

}  // namespace ropewalk
