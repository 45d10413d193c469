// Text to token ids and back, for byte-level BPE and SentencePiece BPE.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/text/tokenizer/marked_text.h"

namespace ropewalk::text {

inline constexpr int64_t kMaxTemplateFileBytes = 1 << 20;

struct EncodeOptions {
  // Put around the text what the tokenizer asks for, usually a BOS.
  bool add_special = true;
  // Read special tokens such as <|im_end|> from the text. Otherwise they are spelled out.
  bool parse_special = true;
};

struct DecodeOptions {
  bool skip_special = true;
};

struct TokenizerSpec;

// Immutable, so all methods are safe to call from several threads at once. It keeps no reference
// to what it was loaded from.
class Tokenizer {
 public:
  // From the checkpoint's folder if it has one, and otherwise from its metadata.
  static StatusOr<std::unique_ptr<Tokenizer>> Load(const formats::Checkpoint& checkpoint);
  static StatusOr<std::unique_ptr<Tokenizer>> FromMetadata(const formats::Metadata& metadata);
  static StatusOr<std::unique_ptr<Tokenizer>> FromFolder(const std::filesystem::path& folder);
  ~Tokenizer();

  // Fails if the text is not UTF-8.
  StatusOr<std::vector<int32_t>> Encode(std::string_view text, EncodeOptions options = {}) const;

  // For a rendered chat prompt. Neither a special token nor an added tag such as </think> is read
  // from bytes that overlap a literal range. If the tokenizer adds a BOS and the prompt does not
  // start with one, it gets one; it never gets an EOS.
  StatusOr<std::vector<int32_t>> Encode(const MarkedText& prompt) const;

  // Always valid UTF-8: broken sequences become U+FFFD.
  std::string Decode(std::span<const int32_t> ids, DecodeOptions options = {}) const;

  // What a token stands for, which may be part of a character. A special token gives its spelling,
  // and an id outside the vocabulary gives nothing. Valid as long as the tokenizer.
  std::string_view TokenBytes(int32_t id) const;
  bool IsSpecial(int32_t id) const;

  // The model may have more output rows than this.
  int32_t vocab_size() const;
  std::optional<int32_t> bos_id() const;
  bool adds_bos() const;
  // Each of these ends a generation. Sorted.
  std::span<const int32_t> end_ids() const;
  // The model must not generate these. Sorted; they may lie past the vocabulary.
  std::span<const int32_t> suppressed_ids() const;
  // Whether decoding drops one space from the start of a text, as SentencePiece does.
  bool strips_leading_space() const;

  // Tokenizers with equal ones encode, decode, end and suppress alike. It leaves the template out.
  uint64_t digest() const;

  // Jinja source; empty if the model has none.
  const std::string& chat_template() const;
  // The one for chats with tools, if the model has two.
  const std::string& tool_template() const;
  // Variables for that template: "bos_token" to "<s>", and so on, for those that the model has.
  const std::map<std::string, std::string>& template_tokens() const;

 private:
  struct Impl;
  explicit Tokenizer(std::unique_ptr<const Impl> impl);
  static StatusOr<std::unique_ptr<Tokenizer>> FromSpec(TokenizerSpec spec);

  std::unique_ptr<const Impl> impl_;
};

}  // namespace ropewalk::text
