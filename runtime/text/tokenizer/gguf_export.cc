#include "runtime/text/tokenizer/gguf_conventions.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/tokenizer/tokenizer.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/vocabulary.h"

namespace ropewalk::text {
namespace {

Status Inexpressible(std::string_view what) {
  return Unimplemented("GGUF cannot express this tokenizer's {}", what);
}

bool SameSteps(const TokenizerSpec& a, const TokenizerSpec& b) {
  return a.normalizer == b.normalizer && a.pre_tokenizer == b.pre_tokenizer &&
         a.ignore_merges == b.ignore_merges;
}

Status InexpressibleSteps(const TokenizerSpec& spec) {
  std::string regexes;
  for (const PreTokenizerStep& step : spec.pre_tokenizer) {
    if (step.kind == PreTokenizerStep::Kind::kSplit) regexes += fmt::format(" '{}'", step.text);
  }
  return Inexpressible(fmt::format(
      "mix of normalizer ({} steps), pre_tokenizer ({} steps; splits on{}) and ignore_merges ({})",
      spec.normalizer.size(), spec.pre_tokenizer.size(), regexes.empty() ? " nothing" : regexes,
      spec.ignore_merges));
}

Status CheckAddedTokens(const TokenizerSpec& spec) {
  // A normalized token is looked for with the normalizer's prefix and marks in it.
  const bool rewrites = !spec.byte_level && !spec.word_piece && !spec.normalizer.empty();
  for (const AddedToken& token : spec.added) {
    for (const auto& [flag, name] : {std::pair(token.single_word, "single_word"),
                                     std::pair(token.normalized && rewrites, "normalized")}) {
      if (flag) return Inexpressible(fmt::format("{} on '{:.80}'", name, spec.pieces[token.id]));
    }
  }
  return OkStatus();
}

Status WriteTokens(const TokenizerSpec& spec, formats::Metadata& out) {
  std::vector<std::string> tokens(spec.pieces.begin(), spec.pieces.end());
  std::vector<int32_t> types(tokens.size(), kGgufNormal);
  for (size_t id = 0; id < tokens.size(); ++id) {
    // llama.cpp reads tokens as C strings, and aborts when two then look alike.
    if (tokens[id].size() > 1 && tokens[id].find('\0') != std::string::npos) {
      return Inexpressible(fmt::format("token {}, which holds a NUL", id));
    }
    if (tokens[id].empty()) {
      tokens[id] = fmt::format("[PAD{}]", id);
      types[id] = kGgufUnused;
    } else if (!spec.byte_level && FallbackByte(tokens[id])) {
      types[id] = kGgufByte;
    }
  }
  for (const AddedToken& token : spec.added) {
    types[token.id] = token.special ? kGgufControl : kGgufUserDefined;
  }
  if (spec.unknown_id && !spec.byte_level && !spec.word_piece) {
    types[*spec.unknown_id] = kGgufUnknown;
  }
  out.Set("tokenizer.ggml.tokens", std::move(tokens));
  out.Set("tokenizer.ggml.token_type", std::move(types));
  for (const auto& [key, strips] : kStripKeys) {
    std::vector<int32_t> ids;
    for (const AddedToken& token : spec.added) {
      if (token.*strips) ids.push_back(token.id);
    }
    if (!ids.empty()) out.Set(key, std::move(ids));
  }
  return OkStatus();
}

Status WriteMerges(const TokenizerSpec& spec, formats::Metadata& out) {
  std::vector<std::string> merges;
  merges.reserve(spec.merges.size());
  for (const auto& [left, right] : spec.merges) {
    if (left.find(' ') != std::string_view::npos) {
      return Inexpressible(fmt::format("merge of '{:.80}', which holds a space", left));
    }
    merges.push_back(fmt::format("{} {}", left, right));
  }
  out.Set("tokenizer.ggml.merges", std::move(merges));
  return OkStatus();
}

Status WriteByteLevel(TokenizerSpec& spec, formats::Metadata& out) {
  // A family's last regex leaves no gaps, so removing the gaps is the same as keeping them.
  PreTokenizerStep* last = spec.pre_tokenizer.empty() ? nullptr : &spec.pre_tokenizer.back();
  if (last != nullptr && last->invert && last->matches == PreTokenizerStep::Matches::kRemoved) {
    *last = {.text = last->text};
  }
  for (const ByteLevelFamily& family : ByteLevelFamilies()) {
    TokenizerSpec known;
    family.ApplyTo(known);
    if (!SameSteps(spec, known)) continue;
    out.Set("tokenizer.ggml.model", std::string("gpt2"));
    out.Set("tokenizer.ggml.pre", std::string(family.names.substr(0, family.names.find(' '))));
    return WriteMerges(spec, out);
  }
  return InexpressibleSteps(spec);
}

// Rewrites steps to the form that ApplySpacePrefix gives, where that changes no result.
void SimplifySentencePiece(TokenizerSpec& spec) {
  const NormalizerStep mark_spaces{NormalizerStep::Kind::kReplace, " ", std::string(kSpaceMark)};
  if (!spec.normalizer.empty() && spec.normalizer.back() == mark_spaces) {
    spec.normalizer.pop_back();
    // Gemma splits at spaces when none are left.
    std::erase_if(spec.pre_tokenizer, [](const PreTokenizerStep& step) {
      return step.kind == PreTokenizerStep::Kind::kSplit && step.text == " " && !step.invert;
    });
    spec.pre_tokenizer.insert(spec.pre_tokenizer.begin(), {PreTokenizerStep::Kind::kMarkSpaces});
  }
  const PreTokenizerStep split_words{.text = std::string(kSpaceMark),
                                     .matches = PreTokenizerStep::Matches::kMergedWithNext};
  const bool joins_words = std::ranges::any_of(
      spec.merges, [](const Merge& merge) { return merge.second.starts_with(kSpaceMark); });
  if (!joins_words && !spec.pre_tokenizer.empty() && spec.pre_tokenizer.back() == split_words) {
    spec.pre_tokenizer.pop_back();
  }
}

// A token scores as well as the best merge that makes it.
std::vector<float> ScoresFromMerges(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  std::vector<float> scores(spec.pieces.size(), -static_cast<float>(spec.merges.size()));
  for (size_t rank = spec.merges.size(); rank-- > 0;) {
    const auto& [left, right] = spec.merges[rank];
    const int32_t id = vocabulary.Find(std::string(left).append(right));
    if (id != kNoToken) scores[id] = -static_cast<float>(rank);
  }
  return scores;
}

Status WriteSentencePiece(TokenizerSpec& spec, const Vocabulary& vocabulary,
                          formats::Metadata& out) {
  if (!spec.byte_fallback) return Inexpressible("lack of byte_fallback");
  SimplifySentencePiece(spec);
  for (const std::string_view scheme : kSpacePrefixes) {
    TokenizerSpec known;
    ApplySpacePrefix(scheme, known);
    if (!SameSteps(spec, known)) continue;
    out.Set("tokenizer.ggml.model", std::string("llama"));
    out.Set("tokenizer.ggml.pre", std::string("default"));
    out.Set("tokenizer.ggml.scores", ScoresFromMerges(spec, vocabulary));
    out.Set("tokenizer.ggml.add_space_prefix", scheme != "none");
    out.Set(kSpacePrefixKey, std::string(scheme));
    return OkStatus();
  }
  return InexpressibleSteps(spec);
}

Status WriteRoles(const TokenizerSpec& spec, const Vocabulary& vocabulary, formats::Metadata& out) {
  if (spec.prefix_ids.size() > 1 || spec.suffix_ids.size() > 1 ||
      (!spec.suffix_ids.empty() &&
       (spec.end_ids.empty() || spec.suffix_ids[0] != spec.end_ids[0]))) {
    return Inexpressible("post_processor, which adds more than a BOS and an EOS");
  }
  out.Set("tokenizer.ggml.add_bos_token", !spec.prefix_ids.empty());
  out.Set("tokenizer.ggml.add_eos_token", !spec.suffix_ids.empty());

  for (const auto& [variable, key] : kGgufTokenRoles) {
    const auto token = spec.template_tokens.find(std::string(variable));
    const int32_t id =
        token == spec.template_tokens.end() ? kNoToken : vocabulary.Find(token->second);
    if (id != kNoToken) out.Set(key, static_cast<uint32_t>(id));
  }
  if (spec.bos_id) out.Set("tokenizer.ggml.bos_token_id", static_cast<uint32_t>(*spec.bos_id));
  for (size_t i = 0; i < std::min(spec.end_ids.size(), kGgufEndKeys.size()); ++i) {
    out.Set(kGgufEndKeys[i], static_cast<uint32_t>(spec.end_ids[i]));
  }
  if (spec.end_ids.size() > kGgufEndKeys.size()) out.Set(kGgufEndListKey, spec.end_ids);
  if (!spec.suppressed_ids.empty()) out.Set(kGgufSuppressKey, spec.suppressed_ids);
  if (!spec.chat_template.empty()) out.Set("tokenizer.chat_template", spec.chat_template);
  if (!spec.tool_template.empty()) {
    out.Set("tokenizer.chat_template.tool_use", spec.tool_template);
    out.Set("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
  }
  return OkStatus();
}

}  // namespace

Status AddVocabulary(const std::filesystem::path& folder, int64_t vocab_size,
                     formats::Metadata& metadata) {
  RW_ASSIGN_OR_RETURN(TokenizerSpec spec, ReadFolderTokenizer(folder));
  if (vocab_size < std::ssize(spec.pieces) || vocab_size > kMaxTokens) {
    return InvalidArgument("the model's vocab_size is {}; its tokenizer needs {} to {}", vocab_size,
                           spec.pieces.size(), kMaxTokens);
  }
  spec.pieces.resize(vocab_size);
  Vocabulary vocabulary;
  RW_RETURN_IF_ERROR(vocabulary.Init(spec));
  RW_RETURN_IF_ERROR(CheckAddedTokens(spec));

  formats::Metadata written;
  RW_RETURN_IF_ERROR(spec.word_piece   ? WriteGgufWordPiece(spec, written)
                     : spec.byte_level ? WriteByteLevel(spec, written)
                                       : WriteSentencePiece(spec, vocabulary, written));
  RW_RETURN_IF_ERROR(WriteTokens(spec, written));
  if (!spec.word_piece) RW_RETURN_IF_ERROR(WriteRoles(spec, vocabulary, written));
  RW_RETURN_IF_ERROR(Tokenizer::FromMetadata(written).status());
  for (const auto& [key, value] : written.entries()) metadata.Set(key, value);
  return OkStatus();
}

}  // namespace ropewalk::text
