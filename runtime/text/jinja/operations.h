// What a template can do with a value.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// Reaching into values. What is not there is Undefined; reaching into Undefined is an error.

// `value.name`: a method wins over a key of the same name.
Value GetAttribute(const Value& value, const Value& name);
// `value[key]`: a key wins over a method of the same name.
Value GetItem(const Value& value, const Value& key);
// `value[start:stop:step]`, where each may be None.
Value GetSlice(const Value& value, const Value& start, const Value& stop, const Value& step);

bool IsIterable(const Value& value);
// A list's items, a dict's keys or a string's characters. Uses up a generator.
List Iterate(const Value& value);
int64_t Length(const Value& value);

// Python's operators. Integers have 64 bits, and overflow is an error.
Value Add(const Value& a, const Value& b);
Value Subtract(const Value& a, const Value& b);
Value Multiply(const Value& a, const Value& b);
Value Divide(const Value& a, const Value& b);
Value FloorDivide(const Value& a, const Value& b);
Value Modulo(const Value& a, const Value& b);
Value Power(const Value& a, const Value& b);
Value Negate(const Value& value);

// Rounds toward zero.
int64_t Truncate(double number);

bool Equal(const Value& a, const Value& b);
// Equal values have equal hashes.
size_t Hash(const Value& value);
// Fails for types that have no order between them.
std::partial_ordering Compare(const Value& a, const Value& b);
bool In(const Value& item, const Value& container);

inline bool NotIn(const Value& item, const Value& container) { return !In(item, container); }
inline bool NotEqual(const Value& a, const Value& b) { return !Equal(a, b); }
inline bool Less(const Value& a, const Value& b) { return std::is_lt(Compare(a, b)); }
inline bool LessOrEqual(const Value& a, const Value& b) { return std::is_lteq(Compare(a, b)); }
inline bool Greater(const Value& a, const Value& b) { return Less(b, a); }
inline bool GreaterOrEqual(const Value& a, const Value& b) { return LessOrEqual(b, a); }

// Returns `items` in the order of `keys`, which has a key for each. Ties keep their order.
Vector<Value> SortByKeys(const List& items, const List& keys, bool reverse);

// Python's str() and repr().
Text ToText(const Value& value);
Text Repr(const Value& value);

// A name for an error message: quoted, escaped and cut short.
std::string Quoted(std::string_view name);

// Python's `format % values`.
Text FormatWithPercent(const Text& format, const Value& values);
// Python's `format.format(...)`.
Text FormatWithBraces(const Text& format, const Arguments& arguments);

// The string algorithms that filters and methods share. All keep the marks.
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

// JSON is from a request, so every string and key is marked. `what` names it in errors.
Value FromJson(JsonView json, std::string_view what, int depth = 0);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;  // unset puts all on one line
  Text item_separator;
  Text key_separator;
};

// Python's json.dumps.
Text WriteJson(const Value& value, const JsonStyle& style);

}  // namespace ropewalk::jinja
