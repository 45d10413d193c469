#include "runtime/text/grammar/char_set.h"

#include <algorithm>
#include <map>

#include "runtime/text/characters.h"

namespace ropewalk::grammar {
namespace {

using Categories = std::map<std::string_view, std::vector<CharRange>>;

Categories ReadCategories() {
  Categories categories;
  int32_t first = 0;
  for (int32_t code = 0; code <= static_cast<int32_t>(kLastCharacter); ++code) {
    if (code != kLastCharacter && utf8proc_category(code) == utf8proc_category(code + 1)) continue;
    const std::string_view name = utf8proc_category_string(code);
    const CharRange range{static_cast<char32_t>(first), static_cast<char32_t>(code)};
    categories[name].push_back(range);
    categories[name.substr(0, 1)].push_back(range);
    first = code + 1;
  }
  return categories;
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const CharRange& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    } else {
      ranges_.push_back(range);
    }
  }
}

std::optional<CharSet> CharSet::Category(std::string_view name) {
  static const Categories categories = ReadCategories();
  const auto found = categories.find(name);
  if (found == categories.end()) return std::nullopt;
  return CharSet(found->second);
}

CharSet CharSet::Complement() const {
  CharSet gaps;
  char32_t next = 0;
  for (const CharRange& range : ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.ranges_.push_back({next, kLastCharacter});
  return gaps;
}

CharSet CharSet::Without(const CharSet& other) const {
  std::vector<CharRange> outside = Complement().ranges_;
  outside.insert(outside.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(outside)).Complement();
}

bool CharSet::Contains(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &CharRange::last);
  return range != ranges_.end() && range->first <= character;
}

std::u32string CodePoints(std::string_view text) {
  std::u32string codes;
  for (; !text.empty(); text.remove_prefix(FirstCharacter(text).size())) {
    codes += static_cast<char32_t>(CodePoint(FirstCharacter(text)));
  }
  return codes;
}

}  // namespace ropewalk::grammar
