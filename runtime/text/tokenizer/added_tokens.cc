#include "runtime/text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk {
namespace {

size_t SpacesAtStart(std::string_view text) {
  std::string_view rest = text;
  while (IsSpace(CodePoint(FirstCharacter(rest)))) rest.remove_prefix(FirstCharacter(rest).size());
  return text.size() - rest.size();
}

size_t SpacesAtEnd(std::string_view text) {
  std::string_view rest = text;
  while (IsSpace(CodePoint(LastCharacter(rest)))) rest.remove_suffix(LastCharacter(rest).size());
  return text.size() - rest.size();
}

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return IsWordCharacter(CodePoint(LastCharacter(text.substr(0, begin)))) ||
         IsWordCharacter(CodePoint(FirstCharacter(text.substr(end))));
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::sort(entries_, {}, [](const Entry& e) { return std::tie(e.text, e.token.id); });
  const auto repeats = std::ranges::unique(entries_, {}, &Entry::text);
  entries_.erase(repeats.begin(), repeats.end());
  for (const Entry& entry : entries_) first_bytes_.set(static_cast<uint8_t>(entry.text[0]));
}

const AddedTokenFinder::Entry* AddedTokenFinder::LongestAt(const FlaggedText& input,
                                                           size_t at) const {
  if (!first_bytes_[static_cast<uint8_t>(input.text[at])]) return nullptr;
  const Entry* longest = nullptr;
  std::span<const Entry> range = entries_;
  bool literal = false;
  for (size_t i = 0; at + i < input.text.size() && !range.empty(); ++i) {
    const auto byte_of = [i](const Entry& entry) { return static_cast<uint8_t>(entry.text[i]); };
    const auto same =
        std::ranges::equal_range(range, static_cast<uint8_t>(input.text[at + i]), {}, byte_of);
    range = {same.begin(), same.end()};
    literal = literal || input.flags[at + i] == kLiteralByte;
    if (range.empty() || range.front().text.size() > i + 1) continue;
    if (!literal || !range.front().control) longest = &range.front();
    range = range.subspan(1);
  }
  return longest;
}

std::vector<AddedTokenFinder::Match> AddedTokenFinder::FindAll(const FlaggedText& input,
                                                               bool parse_special) const {
  const std::string_view text = input.text;
  std::vector<Match> matches;
  size_t taken = 0;
  for (size_t at = 0; at < text.size() && !entries_.empty();) {
    const Entry* entry = LongestAt(input, at);
    if (entry == nullptr) {
      ++at;
      continue;
    }
    const AddedToken& token = entry->token;
    const size_t start = std::exchange(at, at + entry->text.size());
    if (token.special && !parse_special) continue;
    if (token.single_word && TouchesWord(text, start, at)) continue;

    // A token of spaces can lie in what the one before it stripped.
    Match match{std::max(start, taken), std::max(at, taken), token.id};
    if (token.lstrip) match.begin -= SpacesAtEnd(text.substr(taken, match.begin - taken));
    if (token.rstrip) match.end += SpacesAtStart(text.substr(match.end));
    taken = match.end;
    matches.push_back(match);
  }
  return matches;
}

}  // namespace ropewalk
