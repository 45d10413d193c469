#include "runtime/text/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/scratch.h"
#include "base/utf8.h"
#include "runtime/text/tokenizer/bpe.h"
#include "runtime/text/tokenizer/normalizer.h"
#include "runtime/text/tokenizer/pre_tokenizer.h"
#include "runtime/text/tokenizer/text_stream.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/vocabulary.h"
#include "runtime/text/tokenizer/word_piece.h"

namespace ropewalk::text {
namespace {

constexpr size_t kMaxTextBytes = size_t{64} << 20;
// The text and its flags, before and after normalizing, and an id with room to grow.
constexpr int64_t kScratchPerByte = 12;
constexpr size_t kMaxAddedTokens = size_t{1} << 18;
constexpr size_t kMaxAddedTokenBytes = 256;  // a search may read this far from every byte

// The state of one call to Encode.
struct Encoding {
  bool parse_special;
  RegexMatcher matcher;
  Bpe::Scratch scratch;
  std::vector<int32_t> ids;
  Status status;
};

// Appends the added tokens of a text, and passes what lies between them to `encode_rest`.
template <typename EncodeRest>
Status EncodeAround(const AddedTokenFinder& finder, const FlaggedText& input, Encoding& encoding,
                    const EncodeRest& encode_rest) {
  size_t at = 0;
  for (const AddedTokenFinder::Match& match : finder.FindAll(input, encoding.parse_special)) {
    if (match.begin > at) RW_RETURN_IF_ERROR(encode_rest(at, match.begin - at));
    encoding.ids.push_back(match.id);
    at = match.end;
  }
  return at < input.text.size() ? encode_rest(at, input.text.size() - at) : OkStatus();
}

FlaggedText Plain(std::string_view text) {
  return {std::string(text), std::string(text.size(), kPlainByte)};
}

}  // namespace

// Encoding is: added tokens, normalizer, normalized added tokens, pre-tokenizer, and BPE or
// WordPiece.
struct Tokenizer::Impl {
  Vocabulary vocabulary;
  AddedTokenFinder raw_tokens;
  std::vector<NormalizerStep> normalizer;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
  std::optional<WordPiece> word_piece;  // in place of BPE

  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  bool strips_leading_space = false;
  std::optional<int32_t> bos_id;
  std::vector<int32_t> end_ids;
  std::vector<int32_t> suppressed_ids;
  uint64_t digest = 0;
  std::string chat_template;
  std::string tool_template;
  std::map<std::string, std::string> template_tokens;

  Status InitAddedTokens(const std::vector<AddedToken>& added) {
    if (added.size() > kMaxAddedTokens) {
      return InvalidArgument("there are {} added tokens; the limit is {}", added.size(),
                             kMaxAddedTokens);
    }
    std::vector<AddedTokenFinder::Entry> raw;
    std::vector<AddedTokenFinder::Entry> normalized;
    for (const AddedToken& token : added) {
      FlaggedText spelling = Plain(vocabulary.piece(token.id));
      if (token.normalized) {
        RW_ASSIGN_OR_RETURN(spelling, Normalize(normalizer, std::move(spelling)));
      }
      if (spelling.text.empty()) continue;
      if (spelling.text.size() > kMaxAddedTokenBytes) {
        return InvalidArgument("added token {} has {} bytes; the limit is {}", token.id,
                               spelling.text.size(), kMaxAddedTokenBytes);
      }
      (token.normalized ? normalized : raw)
          .push_back({std::move(spelling.text), token, vocabulary.is_control(token.id)});
    }
    raw_tokens = AddedTokenFinder(std::move(raw));
    normalized_tokens = AddedTokenFinder(std::move(normalized));
    return OkStatus();
  }

  Status EncodeNormalized(const FlaggedText& input, bool first, Encoding& encoding) const {
    const PreTokenizer::WordSink encode_word = [this, &encoding](std::string_view word) {
      if (word_piece) return word_piece->Encode(word, encoding.ids);
      if (encoding.status.ok()) encoding.status = bpe.Encode(word, encoding.scratch, encoding.ids);
    };
    return EncodeAround(normalized_tokens, input, encoding, [&](size_t at, size_t size) {
      return pre_tokenizer.Run(std::string_view(input.text).substr(at, size), first && at == 0,
                               encoding.matcher, encode_word);
    });
  }

  StatusOr<std::vector<int32_t>> Encode(std::string_view text, std::span<const ByteRange> literal,
                                        bool parse_special) const {
    if (text.size() > kMaxTextBytes) {
      return InvalidArgument("the text has {} bytes; the limit is {}", text.size(), kMaxTextBytes);
    }
    RW_RETURN_IF_ERROR(ValidateUtf8(text, "the text"));
    RW_RETURN_IF_ERROR(ScratchMeter::Need(kScratchPerByte * std::ssize(text)));
    FlaggedText input = Plain(text);
    for (const auto& [begin, end] : literal) {
      if (begin > end || end > text.size()) {
        return Internal("literal range [{}, {}) is not within {} bytes", begin, end, text.size());
      }
      std::fill_n(input.flags.data() + begin, end - begin, kLiteralByte);
    }

    Encoding encoding{parse_special, RegexMatcher(text.size()), {}, {}};
    RW_RETURN_IF_ERROR(EncodeAround(raw_tokens, input, encoding, [&](size_t at, size_t size) {
      const StatusOr<FlaggedText> part =
          Normalize(normalizer, {input.text.substr(at, size), input.flags.substr(at, size)});
      return part.ok() ? EncodeNormalized(*part, at == 0, encoding) : part.status();
    }));
    RW_RETURN_IF_ERROR(encoding.status);
    return std::move(encoding.ids);
  }
};

Tokenizer::Tokenizer(std::unique_ptr<const Impl> impl) : impl_(std::move(impl)) {}
Tokenizer::~Tokenizer() = default;

StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::Load(const formats::Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> folder = checkpoint.folder();
  return folder ? FromFolder(*folder) : FromMetadata(checkpoint.metadata());
}

StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromMetadata(const formats::Metadata& metadata) {
  RW_ASSIGN_OR_RETURN(TokenizerSpec spec, ReadGgufTokenizer(metadata));
  auto tokenizer = FromSpec(std::move(spec));
  if (!tokenizer.ok()) return WithContext(tokenizer.status(), "tokenizer.ggml");
  return tokenizer;
}

StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromFolder(const std::filesystem::path& folder) {
  RW_ASSIGN_OR_RETURN(TokenizerSpec spec, ReadFolderTokenizer(folder));
  auto tokenizer = FromSpec(std::move(spec));
  if (!tokenizer.ok()) return WithContext(tokenizer.status(), (folder / "tokenizer.json").string());
  return tokenizer;
}

StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromSpec(TokenizerSpec spec) {
  auto impl = std::make_unique<Impl>();
  for (std::vector<int32_t>* ids : {&spec.end_ids, &spec.suppressed_ids}) {
    std::ranges::sort(*ids);
    ids->erase(std::ranges::unique(*ids).begin(), ids->end());
  }
  if (spec.suppressed_ids.size() > kMaxSuppressedTokens) {
    return InvalidArgument("suppress_tokens has {} ids; the limit is {}",
                           spec.suppressed_ids.size(), kMaxSuppressedTokens);
  }
  impl->digest = spec.Digest();
  impl->normalizer = std::move(spec.normalizer);
  RW_RETURN_IF_ERROR(impl->vocabulary.Init(spec));
  RW_RETURN_IF_ERROR(impl->InitAddedTokens(spec.added));
  RW_RETURN_IF_ERROR(impl->pre_tokenizer.Init(spec.pre_tokenizer));
  RW_RETURN_IF_ERROR(spec.word_piece ? impl->word_piece.emplace().Init(spec, impl->vocabulary)
                                     : impl->bpe.Init(spec, impl->vocabulary));

  impl->end_ids = std::move(spec.end_ids);
  impl->suppressed_ids = std::move(spec.suppressed_ids);
  impl->prefix_ids = std::move(spec.prefix_ids);
  impl->suffix_ids = std::move(spec.suffix_ids);
  impl->strips_leading_space = spec.strips_leading_space;
  impl->bos_id = spec.bos_id;
  impl->chat_template = std::move(spec.chat_template);
  impl->tool_template = std::move(spec.tool_template);
  impl->template_tokens = std::move(spec.template_tokens);
  return std::unique_ptr<Tokenizer>(new Tokenizer(std::move(impl)));
}

StatusOr<std::vector<int32_t>> Tokenizer::Encode(std::string_view text,
                                                 EncodeOptions options) const {
  RW_ASSIGN_OR_RETURN(std::vector<int32_t> ids, impl_->Encode(text, {}, options.parse_special));
  if (options.add_special) {
    ids.insert(ids.begin(), impl_->prefix_ids.begin(), impl_->prefix_ids.end());
    ids.insert(ids.end(), impl_->suffix_ids.begin(), impl_->suffix_ids.end());
  }
  return ids;
}

StatusOr<std::vector<int32_t>> Tokenizer::Encode(const MarkedText& prompt) const {
  RW_ASSIGN_OR_RETURN(std::vector<int32_t> ids, impl_->Encode(prompt.text, prompt.literal, true));
  if (!adds_bos()) return ids;
  // A template may write a newline before its BOS. But where BOS is an end token as well, one
  // further on just ends a turn.
  const auto bos = std::ranges::find(ids, *bos_id());
  const bool written =
      bos != ids.end() && (bos == ids.begin() || !std::ranges::binary_search(end_ids(), *bos));
  if (!written) ids.insert(ids.begin(), *bos_id());
  return ids;
}

std::string Tokenizer::Decode(std::span<const int32_t> ids, DecodeOptions options) const {
  TextStream stream(*this, {}, {}, options);
  std::string text;
  for (const int32_t id : ids) text += stream.Push(id);
  text += stream.Finish();
  return text;
}

std::string_view Tokenizer::TokenBytes(int32_t id) const {
  return id >= 0 && id < vocab_size() ? impl_->vocabulary.bytes(id) : std::string_view();
}

bool Tokenizer::IsSpecial(int32_t id) const {
  return id >= 0 && id < vocab_size() && impl_->vocabulary.kind(id) == TokenKind::kSpecial;
}

int32_t Tokenizer::vocab_size() const { return impl_->vocabulary.size(); }
std::optional<int32_t> Tokenizer::bos_id() const { return impl_->bos_id; }
bool Tokenizer::adds_bos() const { return !impl_->prefix_ids.empty(); }
std::span<const int32_t> Tokenizer::end_ids() const { return impl_->end_ids; }
std::span<const int32_t> Tokenizer::suppressed_ids() const { return impl_->suppressed_ids; }
bool Tokenizer::strips_leading_space() const { return impl_->strips_leading_space; }
uint64_t Tokenizer::digest() const { return impl_->digest; }
const std::string& Tokenizer::chat_template() const { return impl_->chat_template; }
const std::string& Tokenizer::tool_template() const { return impl_->tool_template; }
const std::map<std::string, std::string>& Tokenizer::template_tokens() const {
  return impl_->template_tokens;
}

}  // namespace ropewalk::text
