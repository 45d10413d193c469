// The string algorithms that filters and methods share. All keep the marks.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

// These return byte offsets.
size_t Find(std::string_view bytes, std::string_view needle, size_t from = 0);
size_t FindLast(std::string_view bytes, std::string_view needle);
// The end of the whitespace that starts at `from`, and the start of that at the end.
size_t SkipSpace(std::string_view bytes, size_t from);
size_t TrailingSpace(std::string_view bytes);

enum class Side { kLeft, kRight, kBoth };

// `characters` and `separator` are strings, or None for whitespace. A negative `most` is no limit.
Text Strip(const Text& text, const Value& characters, Side side);
List Split(const Text& text, const Value& separator, int64_t most, Side from);
Text Replace(const Text& text, const Text& old_text, const Text& new_text, int64_t most);
List SplitLines(const Text& text, bool keep_ends);
Text Join(const Text& separator, const List& strings);

// Pads to `width` characters on `side`. With kBoth, an odd one goes right unless `odd_goes_left`.
Text Pad(const Text& text, int64_t width, const Text& fill, Side side, bool odd_goes_left = false);

// Returns markup, and leaves markup as it is.
Text EscapeHtml(const Text& text);

}  // namespace ropewalk::jinja
