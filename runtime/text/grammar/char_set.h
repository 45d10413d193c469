#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ropewalk::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharRange {
  char32_t first = 0;
  char32_t last = 0;
  auto operator<=>(const CharRange&) const = default;
};

// A set of code points, as sorted ranges that do not touch.
class CharSet {
 public:
  CharSet() = default;
  CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}
  explicit CharSet(std::vector<CharRange> ranges);

  static CharSet All() { return {{0, kLastCharacter}}; }
  // A general category of Unicode, such as L or Nd.
  static std::optional<CharSet> Category(std::string_view name);

  CharSet Complement() const;
  CharSet Without(const CharSet& other) const;
  bool Contains(char32_t character) const;

  const std::vector<CharRange>& ranges() const { return ranges_; }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

// The text must be UTF-8.
std::u32string CodePoints(std::string_view text);

}  // namespace ropewalk::grammar
