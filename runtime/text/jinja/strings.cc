#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <cstring>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

template <typename Predicate>
size_t SkipForward(std::string_view bytes, size_t position, const Predicate& skip) {
  for (size_t next = position; next < bytes.size() && skip(NextCodePoint(bytes, next));) {
    position = next;
  }
  return position;
}

template <typename Predicate>
size_t SkipBackward(std::string_view bytes, const Predicate& skip) {
  size_t position = bytes.size();
  for (size_t next = position; next > 0 && skip(PreviousCodePoint(bytes, next));) position = next;
  return position;
}

// Where the separator nearest to one end starts, or kNotFound.
size_t FindSeparator(std::string_view bytes, const Value& separator, Side from) {
  if (!separator.is_none()) {
    const std::string_view needle = separator.AsText().view();
    if (needle.empty()) Fail("the separator is empty");
    return from == Side::kLeft ? Find(bytes, needle) : FindLast(bytes, needle);
  }
  const auto in_word = [](char32_t c) { return !IsSpace(c); };
  if (from == Side::kLeft) {
    const size_t end = SkipForward(bytes, 0, in_word);
    return end == bytes.size() ? kNotFound : end;
  }
  const size_t begin = SkipBackward(bytes, in_word);
  return begin == 0 ? kNotFound : begin;
}

}  // namespace

size_t Find(std::string_view bytes, std::string_view needle, size_t from) {
  if (needle.empty()) return from;
  // Unlike string_view::find, memmem is linear in the worst case.
  const void* hit = memmem(bytes.data() + from, bytes.size() - from, needle.data(), needle.size());
  const size_t found = hit ? static_cast<const char*>(hit) - bytes.data() : kNotFound;
  Budget::SpendOnScan((std::min(found, bytes.size()) - from + needle.size()) / 2);
  return found;
}

size_t FindLast(std::string_view bytes, std::string_view needle) {
  if (needle.empty()) return bytes.size();
  for (size_t end = bytes.size(); end >= needle.size(); --end) {
    if (end % 8 == 0) Budget::Spend();
    if (bytes[end - 1] != needle.back()) continue;
    Budget::SpendOnCopy(needle.size());
    if (bytes.substr(0, end).ends_with(needle)) return end - needle.size();
  }
  return kNotFound;
}

size_t SkipSpace(std::string_view bytes, size_t from) { return SkipForward(bytes, from, IsSpace); }

size_t TrailingSpace(std::string_view bytes) { return SkipBackward(bytes, IsSpace); }

Text Strip(const Text& text, const Value& characters, Side side) {
  const auto strip = [&](char32_t c) {
    if (characters.is_none()) return IsSpace(c);
    return Find(characters.AsText().view(), EncodeCodePoint(c)) != kNotFound;
  };
  const Text rest = side == Side::kRight ? text : text.From(SkipForward(text.view(), 0, strip));
  return side == Side::kLeft ? rest : rest.Slice(0, SkipBackward(rest.view(), strip));
}

List Split(const Text& text, const Value& separator, int64_t most, Side from) {
  const bool on_space = separator.is_none();
  const size_t gap = on_space ? 0 : separator.AsText().size();
  Vector<Value> parts;
  Text rest = text;
  for (int64_t splits = 0;; ++splits) {
    if (on_space) rest = Strip(rest, {}, from);
    const size_t at = splits == most ? kNotFound : FindSeparator(rest.view(), separator, from);
    if (at == kNotFound) break;
    Text part = rest.Slice(0, at);
    rest = rest.From(at + gap);
    if (from == Side::kRight) std::swap(part, rest);
    parts.emplace_back(std::move(part));
  }
  if (!on_space || !rest.empty()) parts.emplace_back(rest);
  if (from == Side::kRight) std::reverse(parts.begin(), parts.end());
  return List(std::move(parts));
}

Text Replace(const Text& text, const Text& old_text, const Text& new_text, int64_t most) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != most; ++count) {
    const size_t at = Find(text.view(), old_text.view(), from);
    if (at == kNotFound) break;
    result.Append(text.Slice(copied, at)).Append(new_text);
    from = copied = at + old_text.size();
    if (from == text.size()) break;
    if (old_text.empty()) NextCodePoint(text.view(), from);
  }
  return result.Append(text.From(copied));
}

List SplitLines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Vector<Value> lines;
  for (size_t begin = 0; begin < bytes.size();) {
    const size_t end = SkipForward(bytes, begin, [](char32_t c) { return !IsLineBreak(c); });
    size_t next = bytes.substr(end).starts_with("\r\n") ? end + 1 : end;
    if (next < bytes.size()) NextCodePoint(bytes, next);
    lines.emplace_back(text.Slice(begin, keep_ends ? next : end));
    begin = next;
  }
  return List(std::move(lines));
}

Text Join(const Text& separator, const List& strings) {
  Budget::Spend(strings.size());
  Text result;
  for (const Value& item : strings) {
    if (&item != strings.begin()) result.Append(separator);
    result.Append(item.AsText());
  }
  return result;
}

Text Pad(const Text& text, int64_t width, const Text& fill, Side side, bool odd_goes_left) {
  if (width <= 0) return text;
  const int64_t missing = std::max<int64_t>(0, width - CountCodePoints(text.view()));
  int64_t left = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) left = missing / 2 + (odd_goes_left ? missing % 2 : 0);
  return Text().AppendRepeated(fill, left).Append(text).AppendRepeated(fill, missing - left);
}

Text EscapeHtml(const Text& text) {
  if (text.is_markup()) return text;
  const auto entity = [](char32_t c) -> std::string {
    if (c == '&') return "&amp;";
    if (c == '<') return "&lt;";
    if (c == '>') return "&gt;";
    if (c == '"') return "&#34;";
    return c == '\'' ? "&#39;" : "";
  };
  return Substitute(text, entity).AsMarkup();
}

}  // namespace ropewalk::jinja
