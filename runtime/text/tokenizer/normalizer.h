#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk {

inline constexpr char kPlainByte = '.';
inline constexpr char kLiteralByte = 'L';

// Text with one of those two flags for each byte, so that literal ranges survive rewriting.
struct FlaggedText {
  std::string text;
  std::string flags;
};

inline bool HasLiteral(std::string_view flags) {
  return flags.find(kLiteralByte) != std::string_view::npos;
}

// What is written in place of a literal byte is literal. The text must be valid UTF-8.
StatusOr<FlaggedText> Normalize(std::span<const NormalizerStep> steps, FlaggedText input);

}  // namespace ropewalk
