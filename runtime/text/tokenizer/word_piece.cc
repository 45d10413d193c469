#include "runtime/text/tokenizer/word_piece.h"

#include <algorithm>
#include <string>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk::text {

Status WordPiece::Init(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  if (!spec.unknown_id) return InvalidArgument("WordPiece needs an unknown token, and has none");
  vocabulary_ = &vocabulary;
  unknown_id_ = *spec.unknown_id;
  max_word_characters_ = spec.max_word_characters;
  for (const std::string_view piece : spec.pieces) {
    longest_piece_ = std::max(longest_piece_, piece.size());
  }
  return OkStatus();
}

void WordPiece::Encode(std::string_view word, std::vector<int32_t>& ids) const {
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  if (std::cmp_greater(std::ranges::count_if(word, starts_character), max_word_characters_)) {
    return ids.push_back(unknown_id_);
  }
  const size_t first = ids.size();
  std::string piece;
  for (size_t at = 0; at < word.size();) {
    const std::string_view prefix = at == 0 ? "" : kContinuationMark;
    piece.assign(prefix).append(word.substr(at, longest_piece_));
    int32_t id = kNoToken;
    for (; piece.size() > prefix.size(); piece.resize(piece.size() - LastCharacter(piece).size())) {
      id = vocabulary_->Find(piece);
      if (id != kNoToken && !vocabulary_->is_control(id)) break;
    }
    if (piece.size() <= prefix.size()) {
      ids.resize(first);
      return ids.push_back(unknown_id_);
    }
    ids.push_back(id);
    at += piece.size() - prefix.size();
  }
}

BertNormalizer BertNormalizer::Of(const std::vector<NormalizerStep>& steps) {
  using Step = NormalizerStep::Kind;
  const auto has = [&](Step kind) {
    return std::ranges::count(steps, kind, &NormalizerStep::kind) > 0;
  };
  return {.space_ideographs = has(Step::kSpaceIdeographs),
          .strip_accents = has(Step::kDropAccents),
          .lowercase = has(Step::kLowercase)};
}

void BertNormalizer::AddTo(std::vector<NormalizerStep>& steps) const {
  using Kind = NormalizerStep::Kind;
  if (clean_text) steps.push_back({Kind::kClean});
  if (space_ideographs) steps.push_back({Kind::kSpaceIdeographs});
  if (strip_accents) steps.insert(steps.end(), {{Kind::kNfd}, {Kind::kDropAccents}});
  if (lowercase) steps.push_back({Kind::kLowercase});
}

void AddBertPreTokenizer(std::vector<PreTokenizerStep>& steps) {
  steps.push_back({.text = R"(\s+)", .matches = PreTokenizerStep::Matches::kRemoved});
  // Every ASCII sign counts, though Unicode calls some of them symbols.
  steps.push_back({.text = R"([\p{P}$+<=>^`|~])"});
}

}  // namespace ropewalk::text
