#include "runtime/text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "runtime/text/jinja/budget.h"
#include "runtime/text/jinja/error.h"

namespace ropewalk::jinja {
namespace {

[[noreturn]] void FailTooLong() {
  FailOverLimit("a string or the output is longer than {} bytes", kMaxTextBytes);
}

}  // namespace

struct Text::Buffer {
  explicit Buffer(size_t capacity)
      : capacity(capacity),
        bytes(static_cast<char*>(Budget::Allocate(2 * capacity))),
        marks(bytes + capacity) {}
  ~Buffer() { Budget::Free(bytes, 2 * capacity); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  size_t capacity;
  size_t used = 0;
  char* bytes;
  char* marks;  // 0 or 1 for each byte
};

Text::Text(std::string_view bytes, bool marked) { Append(bytes, marked); }

std::string_view Text::view() const { return {empty() ? "" : buffer_->bytes + offset_, size_}; }

const char* Text::marks() const { return empty() ? "" : buffer_->marks + offset_; }

bool Text::IsMarked(size_t index) const { return marks()[index] != 0; }

bool Text::HasMarks() const {
  Budget::SpendOnCopy(size_);
  return std::memchr(marks(), 1, size_) != nullptr;
}

Text Text::Slice(size_t begin, size_t end) const {
  Text slice = *this;
  slice.offset_ += begin;
  slice.size_ = end - begin;
  return slice;
}

size_t Text::Grow(size_t count) {
  if (count > kMaxTextBytes - size_) FailTooLong();
  Budget::SpendOnCopy(count);
  const bool fits_in_place =
      buffer_ && offset_ + size_ == buffer_->used && count <= buffer_->capacity - buffer_->used;
  if (!fits_in_place) {
    const size_t spare = empty() ? 0 : size_ / 2 + 32;
    auto larger = MakeMetered<Buffer>(size_ + count + spare);
    std::memcpy(larger->bytes, view().data(), size_);
    std::memcpy(larger->marks, marks(), size_);
    buffer_ = std::move(larger);
    offset_ = 0;
  }
  size_ += count;
  buffer_->used = offset_ + size_;
  return buffer_->used - count;
}

Text& Text::Append(const Text& other) {
  if (other.empty()) return *this;
  if (empty()) return *this = other.AsMarkup(is_markup_);
  const size_t count = other.size();
  const size_t at = Grow(count);
  std::memcpy(buffer_->bytes + at, other.view().data(), count);
  std::memcpy(buffer_->marks + at, other.marks(), count);
  return *this;
}

Text& Text::Append(std::string_view bytes, bool marked) {
  if (bytes.empty()) return *this;
  const size_t at = Grow(bytes.size());
  std::memcpy(buffer_->bytes + at, bytes.data(), bytes.size());
  std::memset(buffer_->marks + at, marked ? 1 : 0, bytes.size());
  return *this;
}

Text& Text::AppendRepeated(const Text& other, int64_t count) {
  if (other.empty() || count <= 0) return *this;
  if (static_cast<size_t>(count) > kMaxTextBytes / other.size()) FailTooLong();
  const size_t total = other.size() * count;
  Text run = other;
  while (run.size() < total) run.Append(run.Slice(0, std::min(run.size(), total - run.size())));
  return Append(run);
}

Text Text::AsMarkup(bool is_markup) const {
  Text copy = *this;
  copy.is_markup_ = is_markup;
  return copy;
}

text::MarkedText Text::ToMarkedText() const {
  text::MarkedText result{.text = std::string(view())};
  const std::string_view flags(marks(), size_);
  for (size_t begin = flags.find('\1'); begin != std::string_view::npos;) {
    const size_t end = std::min(flags.find('\0', begin), flags.size());
    result.literal.push_back({begin, end});
    begin = flags.find('\1', end);
  }
  return result;
}

}  // namespace ropewalk::jinja
