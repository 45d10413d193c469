#include "runtime/text/tokenizer/vocabulary.h"

#include <array>
#include <charconv>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk::text {
namespace {

constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxVocabularyBytes = size_t{64} << 20;

// GPT-2 spells a printable Latin-1 byte as itself, and the other 68 from U+0100 on.
struct ByteAlphabet {
  std::array<int16_t, 256> code{};
  std::array<int16_t, 256 + 68> byte{};

  constexpr ByteAlphabet() {
    byte.fill(-1);
    int16_t spare = 256;
    for (int16_t b = 0; b < 256; ++b) {
      const bool printable = (b > 0x20 && b < 0x7F) || (b > 0xA0 && b != 0xAD);
      code[b] = printable ? b : spare++;
      byte[code[b]] = b;
    }
  }
};
constexpr ByteAlphabet kAlphabet;

// A piece with a character outside the alphabet stands for itself.
void AppendUnspelled(std::string_view piece, std::string& bytes) {
  const size_t start = bytes.size();
  for (std::string_view rest = piece; !rest.empty();) {
    const std::string_view character = FirstCharacter(rest);
    const auto code = static_cast<size_t>(CodePoint(character));
    if (code >= kAlphabet.byte.size() || kAlphabet.byte[code] < 0) {
      bytes.replace(start, std::string::npos, piece);
      return;
    }
    bytes += static_cast<char>(kAlphabet.byte[code]);
    rest.remove_prefix(character.size());
  }
}

void AppendSentencePiece(std::string_view piece, std::string& bytes) {
  if (const std::optional<uint8_t> byte = FallbackByte(piece)) {
    bytes += static_cast<char>(*byte);
    return;
  }
  while (!piece.empty()) {
    const bool space = piece.starts_with(kSpaceMark);
    bytes += space ? ' ' : piece[0];
    piece.remove_prefix(space ? kSpaceMark.size() : 1);
  }
}

// A name between signs, as in </think> or [INST], whatever space is around it. Gemma 4's quote has
// no name.
bool LooksLikeMarkup(std::string_view piece) {
  if (piece == R"(<|"|>)") return true;
  std::string categories;
  for (; !piece.empty(); piece.remove_prefix(FirstCharacter(piece).size())) {
    const int32_t code = CodePoint(FirstCharacter(piece));
    if (!IsSpace(code) && !piece.starts_with(kSpaceMark)) categories += MajorCategory(code);
  }
  const auto is_sign = [](char category) { return category == 'P' || category == 'S'; };
  return categories.find_first_of("LN") != std::string::npos && is_sign(categories.front()) &&
         is_sign(categories.back());
}

Status CheckPiece(std::string_view piece) {
  if (piece.size() > kMaxTokenBytes) {
    return InvalidArgument("it has {} bytes; the limit is {}", piece.size(), kMaxTokenBytes);
  }
  return ValidateUtf8(piece, "it");
}

}  // namespace

void AppendSpelled(std::string_view bytes, std::string& piece) {
  for (const char byte : bytes) {
    const int code = kAlphabet.code[static_cast<uint8_t>(byte)];
    if (code < 0x80) {
      piece += byte;
    } else {
      AppendCodePoint(code, piece);
    }
  }
}

std::optional<uint8_t> FallbackByte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || piece.back() != '>') return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return byte;
}

Status Vocabulary::Init(const TokenizerSpec& spec) {
  const size_t count = spec.pieces.size();
  size_t total = 0;
  for (size_t id = 0; id < count; ++id) {
    if (const Status status = CheckPiece(spec.pieces[id]); !status.ok()) {
      return WithContext(status, fmt::format("token {}", id));
    }
    total += spec.pieces[id].size();
  }
  if (total == 0) return InvalidArgument("the vocabulary is empty");
  if (total > kMaxVocabularyBytes) {
    return InvalidArgument("the vocabulary has {} bytes; the limit is {}", total,
                           kMaxVocabularyBytes);
  }

  kinds_.assign(count, TokenKind::kOrdinary);
  for (const AddedToken& token : spec.added) {
    if (token.special) {
      kinds_[token.id] = TokenKind::kSpecial;
    } else if (LooksLikeMarkup(spec.pieces[token.id])) {
      kinds_[token.id] = TokenKind::kTag;
    } else if (!token.also_ordinary) {
      kinds_[token.id] = TokenKind::kAdded;
    }
  }

  for (Strings* strings : {&pieces_, &bytes_}) {
    strings->text.reserve(total);
    strings->bounds.reserve(count + 1);
  }
  ids_.reserve(count);
  for (int32_t id = 0; id < size(); ++id) {
    const std::string_view piece = spec.pieces[id];
    pieces_.text += piece;
    pieces_.EndString();
    if (!piece.empty() && !ids_.insert(id).second) {
      return InvalidArgument("tokens {} and {} are both '{:.80}'", Find(piece), id, piece);
    }

    if (spec.word_piece && !piece.empty()) {
      if (!ContinuesWord(piece)) bytes_.text += ' ';
      bytes_.text += piece.substr(ContinuesWord(piece) ? kContinuationMark.size() : 0);
    } else if (spec.byte_level && kinds_[id] == TokenKind::kOrdinary) {
      AppendUnspelled(piece, bytes_.text);
    } else if (!spec.byte_level && kinds_[id] != TokenKind::kSpecial) {
      AppendSentencePiece(piece, bytes_.text);
    } else {
      bytes_.text += piece;
    }
    bytes_.EndString();
  }
  return OkStatus();
}

}  // namespace ropewalk::text
