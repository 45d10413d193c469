// Reads a tokenizer from tokenizer.ggml.*.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "runtime/text/tokenizer/gguf_conventions.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/vocabulary.h"

namespace ropewalk::text {
namespace {

// Converters often record only one end token, so like llama.cpp we know the others by sight.
constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>",
     "<|return|>", "<|call|>", "<end_of_turn>", "<end_of_utterance>", "<｜end▁of▁sentence｜>"});
// These count only as control tokens: Qwen, for one, has an ordinary "</s>".
constexpr auto kControlEndSpellings = std::to_array<std::string_view>(
    {"</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"});

bool Contains(std::span<const std::string_view> list, std::string_view text) {
  return std::ranges::find(list, text) != list.end();
}

Status CheckOnePerToken(std::string_view key, size_t size, const TokenizerSpec& spec) {
  if (size == spec.pieces.size()) return OkStatus();
  return InvalidArgument("{} has {} entries for {} tokens", key, size, spec.pieces.size());
}

Status ReadTokens(const formats::Metadata& metadata, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const auto* tokens, metadata.GetStrings("tokenizer.ggml.tokens"));
  if (tokens->empty() || tokens->size() > kMaxTokens) {
    return InvalidArgument("tokenizer.ggml.tokens has {} entries; expected 1 to {}", tokens->size(),
                           kMaxTokens);
  }
  spec.pieces.assign(tokens->begin(), tokens->end());

  constexpr std::string_view kTypesKey = "tokenizer.ggml.token_type";
  std::vector<int64_t> types(tokens->size(), kGgufNormal);
  if (metadata.Find(kTypesKey) != nullptr) {
    RW_ASSIGN_OR_RETURN(types, metadata.GetInts(kTypesKey));
    RW_RETURN_IF_ERROR(CheckOnePerToken(kTypesKey, types.size(), spec));
  }

  for (int32_t id = 0; std::cmp_less(id, types.size()); ++id) {
    const int64_t type = types[id];
    std::string_view& piece = spec.pieces[id];
    if (type < 0 || type > kGgufByte) return InvalidArgument("{}[{}] is {}", kTypesKey, id, type);
    const bool ends = (piece.ends_with('>') && Contains(kEndSpellings, piece)) ||
                      (type == kGgufControl && Contains(kControlEndSpellings, piece));
    const bool special = ends || type == kGgufControl || type == kGgufUnknown;
    if (ends) spec.end_ids.push_back(id);
    if (type == kGgufUnknown && !spec.byte_level) spec.unknown_id = id;
    if (special || type == kGgufUserDefined) {
      spec.added.push_back({.id = id, .special = special});
    } else if (type == kGgufUnused) {
      piece = {};
    }
  }
  return OkStatus();
}

// Sorted, and empty if the key is missing. What can be no token's id is left out.
StatusOr<std::vector<int32_t>> ReadIdSet(const formats::Metadata& metadata, std::string_view key) {
  std::vector<int32_t> ids;
  if (metadata.Find(key) == nullptr) return ids;
  RW_ASSIGN_OR_RETURN(const std::vector<int64_t> stored, metadata.GetInts(key));
  for (const int64_t id : stored) {
    if (id >= 0 && id < kMaxTokens) ids.push_back(static_cast<int32_t>(id));
  }
  std::ranges::sort(ids);
  return ids;
}

// Some publishers convert Phi-3 as a Llama, and then only its name tells.
bool IsPhi3(const formats::Metadata& metadata) {
  const std::string name = absl::AsciiStrToLower(metadata.GetString("general.name").value_or(""));
  return metadata.GetString("general.architecture").value_or("") == "phi3" ||
         std::ranges::any_of(std::array{"phi-3", "phi 3", "phi3"}, [&name](const char* spelling) {
           return name.find(spelling) != name.npos;
         });
}

Status ReadStripping(const formats::Metadata& metadata, TokenizerSpec& spec) {
  for (const auto& [key, strips] : kStripKeys) {
    RW_ASSIGN_OR_RETURN(const std::vector<int32_t> ids, ReadIdSet(metadata, key));
    for (AddedToken& token : spec.added) token.*strips = std::ranges::binary_search(ids, token.id);
  }
  // Other converters' files cannot say that Phi-3's SentencePiece tokens strip.
  const bool ours = metadata.Find(kSpacePrefixKey) != nullptr;
  if (ours || spec.byte_level || spec.word_piece || !IsPhi3(metadata)) return OkStatus();
  constexpr auto kKeeping = std::to_array<std::string_view>({"<unk>", "<s>", "<|endoftext|>"});
  for (AddedToken& token : spec.added) token.rstrip = !Contains(kKeeping, spec.pieces[token.id]);
  return OkStatus();
}

Status ReadMerges(const formats::Metadata& metadata, TokenizerSpec& spec) {
  constexpr std::string_view kKey = "tokenizer.ggml.merges";
  RW_ASSIGN_OR_RETURN(const auto* merges, metadata.GetStrings(kKey));
  if (merges->size() > kMaxMerges) {
    return InvalidArgument("{} has {} entries; the limit is {}", kKey, merges->size(), kMaxMerges);
  }
  spec.merges.reserve(merges->size());
  for (const std::string& text : *merges) {
    const StatusOr<Merge> merge = SplitMerge(text);
    if (!merge.ok()) return WithContext(merge.status(), kKey);
    spec.merges.push_back(*merge);
  }
  return OkStatus();
}

StatusOr<const ByteLevelFamily*> FindFamily(const formats::Metadata& metadata) {
  RW_ASSIGN_OR_RETURN(const std::string name, metadata.GetString("tokenizer.ggml.pre", ""));
  if (name.empty()) {
    return Unimplemented(
        "tokenizer.ggml.pre is missing, so the pre-tokenizer is unknown; convert the model again");
  }
  const std::string word = fmt::format(" {} ", name);
  for (const ByteLevelFamily& family : ByteLevelFamilies()) {
    if (fmt::format(" {} ", family.names).find(word) != std::string::npos) return &family;
  }
  return Unimplemented("pre-tokenizer '{:.80}' (tokenizer.ggml.pre) is not supported", name);
}

Status ReadSentencePiece(const formats::Metadata& metadata, TokenizerSpec& spec) {
  constexpr std::string_view kCollapseKey = "tokenizer.ggml.remove_extra_whitespaces";
  RW_ASSIGN_OR_RETURN(const bool collapses, metadata.GetBool(kCollapseKey, false));
  if (collapses) return Unimplemented("{} is not supported", kCollapseKey);

  RW_ASSIGN_OR_RETURN(const bool prefix, metadata.GetBool("tokenizer.ggml.add_space_prefix", true));
  RW_ASSIGN_OR_RETURN(const std::string scheme,
                      metadata.GetString(kSpacePrefixKey, prefix ? "legacy" : "none"));
  if (!Contains(kSpacePrefixes, scheme)) {
    return Unimplemented("{} '{:.80}' is not supported", kSpacePrefixKey, scheme);
  }
  ApplySpacePrefix(scheme, spec);
  spec.byte_fallback = true;

  constexpr std::string_view kScoresKey = "tokenizer.ggml.scores";
  if (metadata.Find(kScoresKey) == nullptr) {
    spec.scores.resize(spec.pieces.size());
    return OkStatus();
  }
  RW_ASSIGN_OR_RETURN(const auto* scores, metadata.GetFloats(kScoresKey));
  spec.scores = *scores;
  return CheckOnePerToken(kScoresKey, scores->size(), spec);
}

// Converters write -1 for "none", signed or not.
StatusOr<std::optional<int32_t>> ReadId(const formats::Metadata& metadata, std::string_view key,
                                        const TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const int64_t id, metadata.GetInt(key, -1));
  if (id == -1 || id == 0xFFFFFFFF) return std::optional<int32_t>();
  if (id < 0 || id >= std::ssize(spec.pieces)) {
    return InvalidArgument("{} is {}, but there are {} tokens", key, id, spec.pieces.size());
  }
  return std::optional<int32_t>(id);
}

// Templates write BOS and EOS as text, which must be found even if the file types them as normal.
void EnsureAdded(std::optional<int32_t> id, TokenizerSpec& spec) {
  if (!id || std::ranges::find(spec.added, *id, &AddedToken::id) != spec.added.end()) return;
  const std::string_view piece = spec.pieces[*id];
  if (piece.starts_with('<') && piece.ends_with('>') && !FallbackByte(piece)) {
    spec.added.push_back({.id = *id, .special = true});
  }
}

Status ReadGgufRoles(const formats::Metadata& metadata, bool adds_bos, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(spec.bos_id, ReadId(metadata, "tokenizer.ggml.bos_token_id", spec));
  RW_ASSIGN_OR_RETURN(std::optional<int32_t> eos_id, ReadId(metadata, kGgufEndKeys[0], spec));
  // SentencePiece's customary places.
  if (!spec.byte_level && spec.pieces.size() > 2) {
    if (!spec.bos_id && spec.pieces[1] == "<s>") spec.bos_id = 1;
    if (!eos_id && spec.pieces[2] == "</s>") eos_id = 2;
  }
  EnsureAdded(spec.bos_id, spec);
  EnsureAdded(eos_id, spec);

  for (const auto& [variable, key] : kGgufTokenRoles) {
    // Only templates read the rest, so a stray id among them is no reason to refuse a model.
    const std::optional<int32_t> id = variable == "bos_token" ? spec.bos_id
                                      : variable == "eos_token"
                                          ? eos_id
                                          : ReadId(metadata, key, spec).value_or(std::nullopt);
    if (id) spec.template_tokens.emplace(variable, spec.pieces[*id]);
  }

  if (eos_id) spec.end_ids.insert(spec.end_ids.begin(), *eos_id);
  for (const std::string_view key : kGgufEndKeys) {
    RW_ASSIGN_OR_RETURN(const std::optional<int32_t> id, ReadId(metadata, key, spec));
    if (id) spec.end_ids.push_back(*id);
  }
  if (metadata.Find(kGgufEndListKey) != nullptr) {
    RW_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, metadata.GetInts(kGgufEndListKey));
    for (const int64_t id : ids) {
      if (id >= 0 && id < std::ssize(spec.pieces)) spec.end_ids.push_back(static_cast<int32_t>(id));
    }
  }

  RW_ASSIGN_OR_RETURN(adds_bos, metadata.GetBool("tokenizer.ggml.add_bos_token",
                                                 adds_bos && spec.bos_id.has_value()));
  RW_ASSIGN_OR_RETURN(const bool adds_eos, metadata.GetBool("tokenizer.ggml.add_eos_token", false));
  if ((adds_bos && !spec.bos_id) || (adds_eos && !eos_id)) {
    return InvalidArgument(
        "tokenizer.ggml.add_{0}_token is set, but tokenizer.ggml.{0}_token_id is not",
        adds_bos && !spec.bos_id ? "bos" : "eos");
  }
  if (adds_bos) spec.prefix_ids = {*spec.bos_id};
  if (adds_eos) spec.suffix_ids = {*eos_id};
  return OkStatus();
}

}  // namespace

StatusOr<TokenizerSpec> ReadGgufTokenizer(const formats::Metadata& metadata) {
  RW_ASSIGN_OR_RETURN(const std::string model, metadata.GetString("tokenizer.ggml.model"));
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert") {
    return Unimplemented("tokenizer '{:.80}' (tokenizer.ggml.model) is not supported", model);
  }
  TokenizerSpec spec;
  spec.byte_level = model == "gpt2";
  spec.word_piece = model == "bert";
  RW_RETURN_IF_ERROR(ReadTokens(metadata, spec));
  RW_RETURN_IF_ERROR(ReadStripping(metadata, spec));
  if (spec.word_piece) {
    RW_RETURN_IF_ERROR(ReadGgufWordPiece(metadata, spec));
    return spec;
  }

  bool adds_bos = true;
  if (spec.byte_level) {
    RW_ASSIGN_OR_RETURN(const ByteLevelFamily* family, FindFamily(metadata));
    family->ApplyTo(spec);
    adds_bos = family->adds_bos;
    RW_RETURN_IF_ERROR(ReadMerges(metadata, spec));
  } else if (model == "gemma4") {
    // SentencePiece's pieces, but joined by merges: its scores are all the same.
    ApplySpacePrefix("none", spec);
    spec.byte_fallback = true;
    RW_RETURN_IF_ERROR(ReadMerges(metadata, spec));
  } else {
    RW_RETURN_IF_ERROR(ReadSentencePiece(metadata, spec));
  }
  RW_RETURN_IF_ERROR(ReadGgufRoles(metadata, adds_bos, spec));
  // Early conversions say that it takes none, and the model is lost without it.
  if (model == "gemma4" && spec.bos_id) spec.prefix_ids = {*spec.bos_id};
  SettleTurnEnds(spec);
  RW_ASSIGN_OR_RETURN(spec.suppressed_ids, ReadIdSet(metadata, kGgufSuppressKey));
  RW_ASSIGN_OR_RETURN(spec.chat_template, metadata.GetString("tokenizer.chat_template", ""));
  RW_ASSIGN_OR_RETURN(spec.tool_template,
                      metadata.GetString("tokenizer.chat_template.tool_use", ""));
  return spec;
}

}  // namespace ropewalk::text
