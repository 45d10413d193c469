#include "runtime/text/tokenizer/bpe.h"

#include "base/scratch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/utf8.h"

namespace ropewalk::text {
namespace {

// The place of the first space mark that follows something else.
size_t SecondWord(std::string_view text) {
  size_t at = 0;
  while (text.substr(at).starts_with(kSpaceMark)) at += kSpaceMark.size();
  return std::min(text.find(kSpaceMark, at), text.size());
}

bool AnyPieceSpansWords(const Vocabulary& vocabulary) {
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view piece = vocabulary.piece(id);
    if (!vocabulary.is_control(id) && SecondWord(piece) < piece.size()) return true;
  }
  return false;
}

}  // namespace

Status Bpe::Init(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  vocabulary_ = &vocabulary;
  byte_level_ = spec.byte_level;
  ignore_merges_ = spec.ignore_merges;
  fuse_unknown_ = spec.fuse_unknown;
  unknown_id_ = spec.unknown_id.value_or(kNoToken);
  for (int byte = 0; byte < 256; ++byte) {
    std::string piece;
    if (byte_level_) {
      AppendSpelled(std::string(1, static_cast<char>(byte)), piece);
    } else if (spec.byte_fallback) {
      piece = fmt::format("<0x{:02X}>", byte);
    }
    byte_ids_[byte] = vocabulary.Find(piece);
  }
  // With no unknown token a character can vanish, and the marks around it then meet.
  words_stay_apart_ = !byte_level_ && unknown_id_ != kNoToken &&
                      vocabulary.Find(kSpaceMark) != kNoToken && !AnyPieceSpansWords(vocabulary);
  return spec.scores.empty() ? AddMerges(spec.merges) : AddScores(spec.scores);
}

Status Bpe::AddMerges(const std::vector<Merge>& merges) {
  merges_.reserve(merges.size());
  merged_ids_.resize(merges.size());
  std::string joined;
  // Backwards, because of two merges of one pair the later counts.
  for (size_t rank = merges.size(); rank-- > 0;) {
    const auto& [left, right] = merges[rank];
    joined.assign(left).append(right);
    const int32_t left_id = vocabulary_->Find(left);
    const int32_t right_id = vocabulary_->Find(right);
    const int32_t id = vocabulary_->Find(joined);
    if (left_id == kNoToken || right_id == kNoToken || id == kNoToken) {
      return InvalidArgument(
          "merge {} ('{:.80}' + '{:.80}') needs a token that the vocabulary lacks", rank, left,
          right);
    }
    merged_ids_[rank] = id;
    if (!vocabulary_->is_control(id)) merges_.insert(Key(left_id, right_id) | rank);
  }
  return OkStatus();
}

Status Bpe::AddScores(const std::vector<float>& scores) {
  score_ranks_.reserve(scores.size());
  for (const float score : scores) {
    if (std::isnan(score)) return InvalidArgument("token {} has a NaN score", score_ranks_.size());
    // An integer that falls as the score rises, with both zeros equal.
    const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
    score_ranks_.push_back(score < 0 ? bits : 0x7FFFFFFF - bits);
  }
  return OkStatus();
}

bool Bpe::HasBytes(std::string_view character) const {
  return std::ranges::all_of(character, [this](uint8_t b) { return byte_ids_[b] != kNoToken; });
}

void Bpe::Cut(std::string_view word, Scratch& scratch) const {
  auto& symbols = scratch.symbols;
  symbols.clear();
  const auto add = [&symbols](int32_t id, uint32_t begin, uint32_t end) {
    const auto index = static_cast<int32_t>(symbols.size());
    symbols.push_back({id, begin, end, index - 1, index + 1});
  };

  for (size_t at = 0, size = 0; at < word.size(); at += size) {
    size = byte_level_ ? 1 : Utf8Size(word[at]);
    const std::string_view unit = word.substr(at, size);
    const int32_t id =
        byte_level_ ? byte_ids_[static_cast<uint8_t>(unit[0])] : vocabulary_->Find(unit);
    // By score, a character with no token may still be part of one, so it falls back afterwards.
    if (id != kNoToken || by_score()) {
      add(id, at, at + size);
    } else if (HasBytes(unit)) {
      for (size_t i = at; i < at + size; ++i)
        add(byte_ids_[static_cast<uint8_t>(word[i])], i, i + 1);
    } else if (unknown_id_ != kNoToken) {
      const bool fused = fuse_unknown_ && !symbols.empty() && symbols.back().id == unknown_id_;
      if (!fused) add(unknown_id_, at, at + size);
    }
  }
  if (!symbols.empty()) symbols.back().next = -1;
}

void Bpe::Propose(std::string_view word, int32_t left, Scratch& scratch) const {
  if (left < 0 || scratch.symbols[left].next < 0) return;
  const Scratch::Symbol& first = scratch.symbols[left];
  const Scratch::Symbol& second = scratch.symbols[first.next];

  int32_t id = kNoToken;
  uint64_t rank = 0;
  if (by_score()) {
    const std::string_view piece = word.substr(first.begin, second.end - first.begin);
    id = vocabulary_->Find(piece);
    if (id == kNoToken || vocabulary_->is_control(id) || FallbackByte(piece)) return;
    rank = score_ranks_[id];
  } else {
    const auto merge = merges_.find(Key(first.id, second.id));
    if (merge == merges_.end()) return;
    rank = *merge & (kMaxMerges - 1);
    id = merged_ids_[rank];
  }
  scratch.heap.push_back({rank << 32 | left, second.end, id});
  std::push_heap(scratch.heap.begin(), scratch.heap.end());
}

void Bpe::Join(std::string_view word, Scratch& scratch) const {
  auto& symbols = scratch.symbols;
  for (size_t i = 0; i < symbols.size(); ++i) Propose(word, static_cast<int32_t>(i), scratch);

  while (!scratch.heap.empty()) {
    std::pop_heap(scratch.heap.begin(), scratch.heap.end());
    const Scratch::Pair pair = scratch.heap.back();
    scratch.heap.pop_back();

    const auto left = static_cast<int32_t>(pair.order);
    Scratch::Symbol& first = symbols[left];
    if (first.end == 0 || first.next < 0 || symbols[first.next].end != pair.end) continue;
    Scratch::Symbol& second = symbols[first.next];
    first.id = pair.id;
    first.end = std::exchange(second.end, 0);
    first.next = second.next;
    if (first.next >= 0) symbols[first.next].previous = left;
    Propose(word, first.previous, scratch);
    Propose(word, left, scratch);
  }
}

Status Bpe::Encode(std::string_view word, Scratch& scratch, std::vector<int32_t>& ids) const {
  // A byte may be a symbol and two pairs. Only a long word is worth asking about.
  constexpr size_t kBytesPerByte = sizeof(Scratch::Symbol) + 2 * sizeof(Scratch::Pair);
  constexpr size_t kLongWord = 4096;
  if (ignore_merges_) {
    scratch.piece.clear();
    if (byte_level_) AppendSpelled(word, scratch.piece);
    const int32_t id = vocabulary_->Find(byte_level_ ? std::string_view(scratch.piece) : word);
    if (id != kNoToken && vocabulary_->kind(id) == TokenKind::kOrdinary) {
      ids.push_back(id);
      return OkStatus();
    }
  }

  while (!word.empty()) {
    const size_t size = words_stay_apart_ ? SecondWord(word) : word.size();
    if (size > kLongWord) {
      RW_RETURN_IF_ERROR(ScratchMeter::Need(static_cast<int64_t>(size * kBytesPerByte)));
    }
    EncodeByMerging(word.substr(0, size), scratch, ids);
    word.remove_prefix(size);
  }
  return OkStatus();
}

void Bpe::EncodeByMerging(std::string_view word, Scratch& scratch,
                          std::vector<int32_t>& ids) const {
  Cut(word, scratch);
  Join(word, scratch);
  for (const Scratch::Symbol& symbol : scratch.symbols) {
    if (symbol.end == 0) continue;
    const std::string_view text = word.substr(symbol.begin, symbol.end - symbol.begin);
    if (symbol.id != kNoToken) {
      ids.push_back(symbol.id);
    } else if (HasBytes(text)) {
      for (const char byte : text) ids.push_back(byte_ids_[static_cast<uint8_t>(byte)]);
    } else if (unknown_id_ != kNoToken && (ids.empty() || ids.back() != unknown_id_)) {
      ids.push_back(unknown_id_);
    }
  }
}

}  // namespace ropewalk::text
