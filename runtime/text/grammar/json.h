#pragma once

#include <string_view>

#include "base/json.h"

namespace ropewalk::grammar {

using Json = JsonTree;

// Bits of a set of types. A "number" is an integer or a fraction.
enum JsonType : unsigned {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kNumber = kInteger | kFraction,
  kContainers = kArray | kObject,
  kAnyType = 127,
};

// `what` names the text in errors.
StatusOr<Json> ParseJson(std::string_view text, std::string_view what);

}  // namespace ropewalk::grammar
