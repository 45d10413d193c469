#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk::text {

inline constexpr int32_t kNoToken = -1;

enum class TokenKind : uint8_t {
  kOrdinary,
  kAdded,    // found only by its text, never built by BPE
  kTag,      // added and not special, yet markup, such as </think>
  kSpecial,  // hidden when decoding
};

// Appends bytes as byte-level vocabularies spell them, each as one printable character.
void AppendSpelled(std::string_view bytes, std::string& piece);

// The byte for which a SentencePiece piece such as <0x0A> stands.
std::optional<uint8_t> FallbackByte(std::string_view piece);

// Each token's piece (its spelling in the model's files) and the bytes that it stands for.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  Status Init(const TokenizerSpec& spec);

  int32_t size() const { return static_cast<int32_t>(kinds_.size()); }
  std::string_view piece(int32_t id) const { return pieces_[id]; }
  std::string_view bytes(int32_t id) const { return bytes_[id]; }
  TokenKind kind(int32_t id) const { return kinds_[id]; }
  // Whether a user's text must never become this token.
  bool is_control(int32_t id) const { return kinds_[id] >= TokenKind::kTag; }

  int32_t Find(std::string_view piece) const {
    const auto found = ids_.find(piece);
    return found == ids_.end() ? kNoToken : *found;
  }

 private:
  // Strings end to end, at a quarter of the size of a vector of them.
  struct Strings {
    std::string text;
    std::vector<uint32_t> bounds = {0};

    void EndString() { bounds.push_back(text.size()); }
    std::string_view operator[](int32_t i) const {
      return {text.data() + bounds[i], bounds[i + 1] - bounds[i]};
    }
  };

  // Hashes and compares an id as its piece, so that the set need hold only ids.
  struct ByPiece {
    using is_transparent = void;
    const Strings* pieces;

    std::string_view Key(int32_t id) const { return (*pieces)[id]; }
    static std::string_view Key(std::string_view piece) { return piece; }
    size_t operator()(const auto& token) const {
      const std::string_view key = Key(token);
      return absl::Hash<absl::string_view>()(absl::string_view(key.data(), key.size()));
    }
    bool operator()(const auto& a, const auto& b) const { return Key(a) == Key(b); }
  };

  Strings pieces_;
  Strings bytes_;
  std::vector<TokenKind> kinds_;
  absl::flat_hash_set<int32_t, ByPiece, ByPiece> ids_{0, ByPiece{&pieces_}, ByPiece{&pieces_}};
};

}  // namespace ropewalk::text
