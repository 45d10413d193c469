#include "runtime/text/tokenizer/normalizer.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk::text {

namespace {

using NormalizerKind = NormalizerStep::Kind;

// NFKD alone can make a text 11 times as long.
constexpr size_t kMaxGrowth = 16;
constexpr size_t kGrowthSlack = 64;

// Builds a text from stretches of another, each kept or replaced, from left to right.
class Rewriter {
 public:
  explicit Rewriter(const FlaggedText& input) : input_(input) {}

  void KeepUntil(size_t end) {
    output_.text.append(input_.text, read_, end - read_);
    output_.flags.append(input_.flags, read_, end - read_);
    read_ = end;
  }
  void ReplaceUntil(size_t end, std::string_view text) {
    const bool literal = HasLiteral(std::string_view(input_.flags).substr(read_, end - read_));
    output_.text += text;
    output_.flags.append(text.size(), literal ? kLiteralByte : kPlainByte);
    read_ = end;
  }
  size_t size() const { return output_.text.size(); }
  FlaggedText Finish() {
    KeepUntil(input_.text.size());
    return std::move(output_);
  }

 private:
  const FlaggedText& input_;
  FlaggedText output_;
  size_t read_ = 0;
};

// Only marks and Hangul's vowels and finals are reordered or composed with what comes before.
bool Attaches(int32_t code) {
  if (code < 0x300) return false;
  return MajorCategory(code) == 'M' || (code >= 0x1161 && code <= 0x1175) ||
         (code >= 0x11A8 && code <= 0x11C2);
}

// utf8proc's own sort is quadratic in a run of marks.
void SortMarks(std::vector<int32_t>& codes) {
  const auto order = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run, codes.end(), [&](int32_t code) { return order(code) == 0; });
    if (!std::ranges::is_sorted(run, end, {}, order)) {
      std::map<int, std::vector<int32_t>> by_class;
      for (auto mark = run; mark != end; ++mark) by_class[order(*mark)].push_back(*mark);
      for (const auto& marks : by_class) run = std::ranges::copy(marks.second, run).out;
    }
    run = end == codes.end() ? end : end + 1;
  }
}

// Works on one cluster at a time: a character and all that attaches to it.
void ToUnicodeForm(NormalizerKind form, std::string_view text, Rewriter& out) {
  const bool compatible = form == NormalizerKind::kNfkc || form == NormalizerKind::kNfkd;
  const auto decompose =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  const auto compose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

  std::vector<int32_t> cluster;
  std::string normal;
  size_t begin = 0;
  const auto end_cluster = [&](size_t end) {
    if (end - begin > 1) {
      SortMarks(cluster);
      if (form == NormalizerKind::kNfc || form == NormalizerKind::kNfkc) {
        cluster.resize(utf8proc_normalize_utf32(cluster.data(), cluster.size(), compose));
      }
      normal.clear();
      for (const int32_t code : cluster) AppendCodePoint(code, normal);
      const std::string_view original = text.substr(begin, end - begin);
      if (normal != original) {
        // A message that starts with marks must not make the template's last byte literal.
        const size_t same = std::ranges::mismatch(normal, original).in1 - normal.begin();
        out.KeepUntil(begin + same);
        out.ReplaceUntil(end, std::string_view(normal).substr(same));
      }
    }
    cluster.clear();
    begin = end;
  };

  std::array<int32_t, 32> parts{};  // the longest decomposition has 18
  for (size_t at = 0; at < text.size(); at += Utf8Size(text[at])) {
    parts[0] = CodePoint(FirstCharacter(text.substr(at)));
    const utf8proc_ssize_t count =
        parts[0] < 0x80
            ? 1
            : utf8proc_decompose_char(parts[0], parts.data(), parts.size(), decompose, nullptr);
    if (!Attaches(parts[0])) end_cluster(at);
    cluster.insert(cluster.end(), parts.begin(), parts.begin() + count);
  }
  end_cluster(text.size());
}

void Replace(const NormalizerStep& step, std::string_view text, size_t limit, Rewriter& out) {
  for (size_t at = text.find(step.from); at != std::string_view::npos && out.size() <= limit;
       at = text.find(step.from, at + step.from.size())) {
    out.KeepUntil(at);
    out.ReplaceUntil(at + step.from.size(), step.to);
  }
}

// The blocks that BERT's own list names, which leaves out 0x2B820 to 0x2B91F.
bool IsIdeograph(int32_t code) {
  constexpr std::pair<int32_t, int32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return code >= kBlocks[0].first && std::ranges::any_of(kBlocks, [code](const auto& block) {
           return code >= block.first && code <= block.second;
         });
}

// Nothing if the character stays.
std::optional<std::string> Replacement(NormalizerKind kind, std::string_view character) {
  const int32_t code = CodePoint(character);
  const utf8proc_category_t category = utf8proc_category(code);
  if (kind == NormalizerKind::kClean) {
    if (code == '\t' || code == '\n' || code == '\r') return " ";
    if (code == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
        category == UTF8PROC_CATEGORY_CO) {
      return "";
    }
    if (code > ' ' && IsSpace(code)) return " ";
  } else if (kind == NormalizerKind::kSpaceIdeographs) {
    if (IsIdeograph(code)) return fmt::format(" {} ", character);
  } else if (kind == NormalizerKind::kDropAccents) {
    if (category == UTF8PROC_CATEGORY_MN) return "";
  } else if (code == 0x130) {  // the one capital whose lower case is two characters
    return "i\xCC\x87";
  } else if (const int32_t lower = utf8proc_tolower(code); lower != code) {
    std::string text;
    AppendCodePoint(lower, text);
    return text;
  }
  return std::nullopt;
}

void MapCharacters(NormalizerKind kind, std::string_view text, Rewriter& out) {
  for (size_t at = 0; at < text.size(); at += Utf8Size(text[at])) {
    const std::string_view character = FirstCharacter(text.substr(at));
    if (const std::optional<std::string> replacement = Replacement(kind, character)) {
      out.KeepUntil(at);
      out.ReplaceUntil(at + character.size(), *replacement);
    }
  }
}

}  // namespace

StatusOr<FlaggedText> Normalize(std::span<const NormalizerStep> steps, FlaggedText input) {
  const size_t limit = kMaxGrowth * input.text.size() + kGrowthSlack;
  for (const NormalizerStep& step : steps) {
    if (input.text.empty()) break;
    Rewriter out(input);
    if (step.kind == NormalizerKind::kPrepend) {
      out.ReplaceUntil(0, step.to);
    } else if (step.kind == NormalizerKind::kReplace) {
      Replace(step, input.text, limit, out);
    } else if (step.kind >= NormalizerKind::kClean) {
      MapCharacters(step.kind, input.text, out);
    } else {
      ToUnicodeForm(step.kind, input.text, out);
    }
    input = out.Finish();
    if (input.text.size() > limit) {
      return ResourceExhausted("the tokenizer's normalizer makes the text over {} times as long",
                               kMaxGrowth);
    }
  }
  return input;
}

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

}  // namespace ropewalk::text
