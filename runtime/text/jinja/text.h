#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "runtime/text/tokenizer/marked_text.h"

namespace ropewalk::jinja {

// A UTF-8 string with a mark on each byte that came from the request.
//
// It is a view of a shared buffer, so copies and slices cost nothing. A view that ends where the
// buffer's contents end appends in place, which no other view can see; that makes `s = s + x` in a
// loop linear. Written bytes never move or change. The constructor leaves no spare room, so threads
// can share what it made.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool marked = false);

  std::string_view view() const;
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool IsMarked(size_t index) const;
  bool HasMarks() const;

  // In bytes.
  Text Slice(size_t begin, size_t end) const;
  Text From(size_t begin) const { return Slice(begin, size_); }

  Text& Append(const Text& other);
  Text& Append(std::string_view bytes, bool marked = false);
  Text& AppendRepeated(const Text& other, int64_t count);

  // Python's Markup, which `safe` makes: `+` escapes the HTML in a plain string that joins it.
  bool is_markup() const { return is_markup_; }
  Text AsMarkup(bool is_markup = true) const;

  text::MarkedText ToMarkedText() const;

 private:
  struct Buffer;

  const char* marks() const;
  // Adds `count` bytes and returns where they are in the buffer, for the caller to fill.
  size_t Grow(size_t count);

  std::shared_ptr<Buffer> buffer_;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
  bool is_markup_ = false;
};

}  // namespace ropewalk::jinja
