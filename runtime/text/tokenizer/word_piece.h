// BERT's tokenizer: each word is cut into the longest pieces that the vocabulary has, from the
// left.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/vocabulary.h"

namespace ropewalk::text {

class WordPiece {
 public:
  // The vocabulary must outlive it.
  Status Init(const TokenizerSpec& spec, const Vocabulary& vocabulary);

  // A word that is too long, or has a part that no piece fits, becomes one unknown token.
  void Encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  const Vocabulary* vocabulary_ = nullptr;
  int32_t unknown_id_ = 0;
  size_t max_word_characters_ = 0;
  size_t longest_piece_ = 0;
};

// The switches of tokenizer.json's BertNormalizer.
struct BertNormalizer {
  bool clean_text = true;
  bool space_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;

  // The one that has these steps, if any does. It always cleans.
  static BertNormalizer Of(const std::vector<NormalizerStep>& steps);
  void AddTo(std::vector<NormalizerStep>& steps) const;
};

// Cuts at spaces, and around each punctuation mark.
void AddBertPreTokenizer(std::vector<PreTokenizerStep>& steps);

}  // namespace ropewalk::text
