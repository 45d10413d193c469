#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/vocabulary.h"

namespace ropewalk::text {

// Cuts a word into bytes or characters, then joins neighbours, the best-ranked pair first and the
// leftmost of equals, in O(n log n). It never builds a control token.
class Bpe {
 public:
  // Buffers that one thread reuses from word to word.
  class Scratch {
    friend class Bpe;

    struct Symbol {
      int32_t id;
      uint32_t begin, end;  // in the word; end is 0 once the symbol has been absorbed
      int32_t previous, next;
    };
    struct Pair {
      uint64_t order;  // the rank, then the index of the left symbol
      uint32_t end;    // of the right symbol; a pair is stale once that differs
      int32_t id;
      bool operator<(const Pair& other) const { return order > other.order; }
    };

    std::vector<Symbol> symbols;
    std::vector<Pair> heap;
    std::string piece;
  };

  // The vocabulary must outlive this.
  Status Init(const TokenizerSpec& spec, const Vocabulary& vocabulary);

  Status Encode(std::string_view word, Scratch& scratch, std::vector<int32_t>& ids) const;

 private:
  // A merge is one word: left id, right id, rank. Only the ids are its key.
  static constexpr int kRankBits = 64 - 2 * kTokenIdBits;
  static uint64_t Key(int32_t left, int32_t right) {
    return (static_cast<uint64_t>(left) << kTokenIdBits | right) << kRankBits;
  }
  struct ByIds {
    size_t operator()(uint64_t merge) const { return absl::Hash<uint64_t>()(merge >> kRankBits); }
    bool operator()(uint64_t a, uint64_t b) const { return a >> kRankBits == b >> kRankBits; }
  };

  Status AddMerges(const std::vector<Merge>& merges);
  Status AddScores(const std::vector<float>& scores);

  bool by_score() const { return !score_ranks_.empty(); }
  bool HasBytes(std::string_view character) const;
  void EncodeByMerging(std::string_view word, Scratch& scratch, std::vector<int32_t>& ids) const;
  void Cut(std::string_view word, Scratch& scratch) const;
  void Propose(std::string_view word, int32_t left, Scratch& scratch) const;
  void Join(std::string_view word, Scratch& scratch) const;

  const Vocabulary* vocabulary_ = nullptr;
  bool byte_level_ = false;
  bool ignore_merges_ = false;
  bool fuse_unknown_ = false;
  // SentencePiece hands over a whole text as one word. If no merge can cross from one real word to
  // the next, many small heaps give the same ids as one large one, several times as fast.
  bool words_stay_apart_ = false;
  int32_t unknown_id_ = kNoToken;
  std::array<int32_t, 256> byte_ids_{};

  absl::flat_hash_set<uint64_t, ByIds, ByIds> merges_;
  std::vector<int32_t> merged_ids_;    // by rank
  std::vector<uint32_t> score_ranks_;  // by id
};

}  // namespace ropewalk::text
