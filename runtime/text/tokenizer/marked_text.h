#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ropewalk::text {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

// A rendered prompt that remembers which bytes came from a message.
struct MarkedText {
  std::string text;
  // Sorted and disjoint. No special token is read from bytes that overlap one of these.
  std::vector<ByteRange> literal;
};

}  // namespace ropewalk::text
