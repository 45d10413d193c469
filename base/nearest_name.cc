#include "base/nearest_name.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace ropewalk {
namespace {

constexpr size_t kMaxComparedBytes = 64;

std::string Folded(std::string_view text) {
  std::string folded(text.substr(0, kMaxComparedBytes));
  for (char& c : folded) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return folded;
}

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names) {
  const std::string word = Folded(typed);
  const auto nearest = std::ranges::min_element(names, {}, [&](std::string_view name) {
    const std::string other = Folded(name);
    const size_t edits = EditDistance(word, other);
    return std::pair(other.find(word) == std::string::npos ? edits : std::min<size_t>(edits, 1),
                     edits);
  });
  return nearest == names.end() ? std::string_view() : *nearest;
}

}  // namespace ropewalk
