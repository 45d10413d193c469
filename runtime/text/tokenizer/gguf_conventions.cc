#include "runtime/text/tokenizer/gguf_conventions.h"

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/text/tokenizer/word_piece.h"

namespace ropewalk::text {
namespace {

constexpr std::string_view kLlama3Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kO200kRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto kFamilies = std::to_array<ByteLevelFamily>({
    {.names = "gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 jais trillion granite-docling",
     .regexes = {kGpt2Regex}},
    {.names = "olmo mpt", .regexes = {kGpt2Regex}, .nfc = true},
    {.names = "smollm starcoder refact command-r codeshell exaone minerva-7b",
     .regexes = {kDigitRegex, kGpt2Regex}},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2",
     .regexes = {kLlama3Regex},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "smaug-bpe dbrx glm4 chatglm-bpe", .regexes = {kLlama3Regex}},
    {.names = "qwen2 deepseek-r1-qwen", .regexes = {kQwen2Regex}, .nfc = true},
    {.names = "stablelm2 hunyuan megrez", .regexes = {kQwen2Regex}},
    {.names = "qwen35", .regexes = {kQwen35Regex}, .nfc = true},
    {.names = "gpt-4o", .regexes = {kO200kRegex}, .ignore_merges = true},
    {.names = "tekken pixtral", .regexes = {kTekkenRegex}, .ignore_merges = true, .adds_bos = true},
});

constexpr std::string_view kLowercaseKey = "tokenizer.ggml.normalizer.lowercase";
constexpr std::string_view kStripAccentsKey = "tokenizer.ggml.normalizer.strip_accents";
// Ours, for the few models that turn it off.
constexpr std::string_view kSpaceIdeographsKey = "tokenizer.ropewalk.space_ideographs";
constexpr std::string_view kUnknownKey = "tokenizer.ggml.unknown_token_id";
constexpr std::string_view kFirstKey = "tokenizer.ggml.bos_token_id";
constexpr std::string_view kSeparatorKey = "tokenizer.ggml.seperator_token_id";

// By its usual spelling, or else by its key: converters have put wrong ids under these keys.
StatusOr<int32_t> FindRole(const formats::Metadata& metadata, std::string_view spelling,
                           std::string_view key, const TokenizerSpec& spec) {
  const auto found = std::ranges::find(spec.pieces, spelling);
  if (found != spec.pieces.end()) return static_cast<int32_t>(found - spec.pieces.begin());
  RW_ASSIGN_OR_RETURN(const int64_t id, metadata.GetInt(key));
  if (id < 0 || id >= std::ssize(spec.pieces)) {
    return InvalidArgument("{} is {}, but there are {} tokens", key, id, spec.pieces.size());
  }
  return static_cast<int32_t>(id);
}

std::vector<bool> WhichAreSpecial(const TokenizerSpec& spec) {
  std::vector<bool> special(spec.pieces.size());
  for (const AddedToken& token : spec.added) special[token.id] = token.special;
  return special;
}

}  // namespace

std::span<const ByteLevelFamily> ByteLevelFamilies() { return kFamilies; }

void ByteLevelFamily::ApplyTo(TokenizerSpec& spec) const {
  spec.ignore_merges = ignore_merges;
  if (nfc) spec.normalizer.push_back({.kind = NormalizerStep::Kind::kNfc});
  for (const std::string_view regex : regexes) {
    if (!regex.empty()) spec.pre_tokenizer.push_back({.text = std::string(regex)});
  }
}

void ApplySpacePrefix(std::string_view scheme, TokenizerSpec& spec) {
  using Kind = PreTokenizerStep::Kind;
  const std::string mark(kSpaceMark);
  spec.pre_tokenizer.push_back({.kind = Kind::kMarkSpaces});
  if (scheme == "legacy") spec.normalizer.push_back({NormalizerStep::Kind::kPrepend, "", mark});
  if (scheme == "first") spec.pre_tokenizer.push_back({Kind::kPrefixFirst, mark});
  if (scheme == "always") spec.pre_tokenizer.push_back({Kind::kPrefixEach, mark});
  spec.strips_leading_space = scheme != "none";
}

Status ReadGgufWordPiece(const formats::Metadata& metadata, TokenizerSpec& spec) {
  const std::vector<bool> special = WhichAreSpecial(spec);
  for (size_t id = 0; id < spec.pieces.size(); ++id) {
    std::string_view& piece = spec.pieces[id];
    if (special[id] || piece.empty()) continue;
    if (piece.starts_with(kSpaceMark) && piece != kSpaceMark) {
      piece.remove_prefix(kSpaceMark.size());
    } else if (!piece.starts_with('[') || !piece.ends_with(']')) {  // older files leave [unused0]
      piece = spec.Keep(std::string(kContinuationMark).append(piece));
    }
  }
  for (AddedToken& token : spec.added) token.normalized = !token.special;

  BertNormalizer normalizer;
  RW_ASSIGN_OR_RETURN(normalizer.lowercase, metadata.GetBool(kLowercaseKey, true));
  RW_ASSIGN_OR_RETURN(normalizer.strip_accents,
                      metadata.GetBool(kStripAccentsKey, normalizer.lowercase));
  RW_ASSIGN_OR_RETURN(normalizer.space_ideographs, metadata.GetBool(kSpaceIdeographsKey, true));
  normalizer.AddTo(spec.normalizer);
  AddBertPreTokenizer(spec.pre_tokenizer);

  RW_ASSIGN_OR_RETURN(spec.unknown_id, FindRole(metadata, "[UNK]", kUnknownKey, spec));
  RW_ASSIGN_OR_RETURN(spec.bos_id, FindRole(metadata, "[CLS]", kFirstKey, spec));
  RW_ASSIGN_OR_RETURN(const int32_t separator, FindRole(metadata, "[SEP]", kSeparatorKey, spec));
  spec.prefix_ids = {*spec.bos_id};
  spec.suffix_ids = {separator};
  spec.strips_leading_space = true;
  return OkStatus();
}

Status WriteGgufWordPiece(TokenizerSpec& spec, formats::Metadata& out) {
  const BertNormalizer normalizer = BertNormalizer::Of(spec.normalizer);
  TokenizerSpec known;
  normalizer.AddTo(known.normalizer);
  AddBertPreTokenizer(known.pre_tokenizer);
  if (spec.normalizer != known.normalizer || spec.pre_tokenizer != known.pre_tokenizer ||
      spec.max_word_characters != known.max_word_characters || spec.prefix_ids.size() != 1 ||
      spec.suffix_ids.size() != 1 || !spec.unknown_id) {
    return Unimplemented("GGUF can express WordPiece only with BERT's own steps around it");
  }
  out.Set("tokenizer.ggml.model", std::string("bert"));
  out.Set(kLowercaseKey, normalizer.lowercase);
  out.Set(kStripAccentsKey, normalizer.strip_accents);
  if (!normalizer.space_ideographs) out.Set(kSpaceIdeographsKey, false);
  out.Set(kUnknownKey, static_cast<uint32_t>(*spec.unknown_id));
  out.Set(kFirstKey, static_cast<uint32_t>(spec.prefix_ids[0]));
  out.Set(kSeparatorKey, static_cast<uint32_t>(spec.suffix_ids[0]));

  const std::vector<bool> special = WhichAreSpecial(spec);
  for (size_t id = 0; id < spec.pieces.size(); ++id) {
    std::string_view& piece = spec.pieces[id];
    if (special[id] || piece.empty()) continue;
    piece = ContinuesWord(piece) ? piece.substr(kContinuationMark.size())
                                 : spec.Keep(std::string(kSpaceMark).append(piece));
  }
  return OkStatus();
}

}  // namespace ropewalk::text
