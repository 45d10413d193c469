// What a tokenizer's files say, in one form for GGUF and for tokenizer.json.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk::text {

inline constexpr int kTokenIdBits = 21;
inline constexpr int64_t kMaxTokens = int64_t{1} << kTokenIdBits;
inline constexpr size_t kMaxSuppressedTokens = 16384;
inline constexpr int64_t kMaxMerges = int64_t{1} << (64 - 2 * kTokenIdBits);

// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

// What WordPiece puts before a piece that does not start a word.
inline constexpr std::string_view kContinuationMark = "##";
inline bool ContinuesWord(std::string_view piece) {
  return piece.starts_with(kContinuationMark) && piece != kContinuationMark;
}

// A token that is found in the text before BPE runs. The flags are those of tokenizer.json.
struct AddedToken {
  int32_t id = 0;
  bool special = false;
  bool lstrip = false;
  bool rstrip = false;
  bool single_word = false;
  bool normalized = false;
  bool also_ordinary = false;  // BPE's own vocabulary has it too
};

struct NormalizerStep {
  enum class Kind {
    kNfc,
    kNfd,
    kNfkc,
    kNfkd,
    kPrepend,
    kReplace,
    kClean,  // drops control characters, and makes every space a plain one
    kSpaceIdeographs,
    kDropAccents,
    kLowercase,
  };
  Kind kind = Kind::kNfc;
  std::string from;
  std::string to;
  bool operator==(const NormalizerStep&) const = default;
};

struct PreTokenizerStep {
  // The two prefixes are put only before a word that lacks them; kPrefixFirst acts only on the word
  // at the very start of the text.
  enum class Kind { kSplit, kMarkSpaces, kPrefixEach, kPrefixFirst };
  enum class Matches { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };
  Kind kind = Kind::kSplit;
  std::string text;  // a regex, or the prefix
  Matches matches = Matches::kIsolated;
  bool invert = false;
  bool operator==(const PreTokenizerStep&) const = default;
};

inline constexpr std::string_view kGpt2Regex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kDigitRegex = R"(\p{N})";

using Merge = std::pair<std::string_view, std::string_view>;

struct TokenizerSpec {
  // Whether pieces spell bytes in GPT-2's alphabet. With neither flag they are SentencePiece's.
  bool byte_level = false;
  bool word_piece = false;
  size_t max_word_characters = 100;      // for WordPiece
  std::vector<std::string_view> pieces;  // by id; empty where an id is unused
  std::vector<Merge> merges;
  std::vector<float> scores;  // by id; if there are any, they stand in for the merges
  bool ignore_merges = false;
  bool byte_fallback = false;
  std::optional<int32_t> unknown_id;
  bool fuse_unknown = false;

  std::vector<AddedToken> added;
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  bool strips_leading_space = false;

  std::optional<int32_t> bos_id;        // the first of prefix_ids, if there are any
  std::vector<int32_t> end_ids;         // the main one first
  std::vector<int32_t> suppressed_ids;  // never generated; they may lie past the pieces
  std::string chat_template;
  std::string tool_template;
  std::map<std::string, std::string> template_tokens;

  // Of all but the templates and their tokens.
  uint64_t Digest() const;

  // Owns what the views point at, unless that is a Metadata.
  std::unique_ptr<std::deque<std::string>> storage = std::make_unique<std::deque<std::string>>();
  std::string_view Keep(std::string text) { return storage->emplace_back(std::move(text)); }
};

// Every id in the result, but a suppressed one, is an index into its pieces. The metadata must
// outlive it.
StatusOr<TokenizerSpec> ReadGgufTokenizer(const formats::Metadata& metadata);
StatusOr<TokenizerSpec> ReadFolderTokenizer(const std::filesystem::path& folder);

// Reads a merge that is written "left right".
inline StatusOr<Merge> SplitMerge(std::string_view text) {
  const size_t space = text.find(' ', 1);
  if (space == std::string_view::npos) {
    return InvalidArgument("merge '{:.80}' is not two tokens with a space between", text);
  }
  return Merge(text.substr(0, space), text.substr(space + 1));
}

// Linear in the vocabulary's size.
std::optional<int32_t> FindPiece(const TokenizerSpec& spec, std::string_view piece);

// Corrects the end tokens of Harmony and Gemma 4, which are known by their vocabularies. Their
// files may lack the token that ends a turn of calls, and Harmony's <|end|> ends only a message.
void SettleTurnEnds(TokenizerSpec& spec);

}  // namespace ropewalk::text
