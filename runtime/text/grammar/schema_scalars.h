// What flattened schemas say about types, strings, numbers and listed values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/text/grammar/schema_document.h"

namespace ropewalk::grammar {

// Bits of a set of types. A "number" is an integer or a fraction.
enum JsonType : unsigned {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kAnyType = 127,
};

unsigned TypeOf(const Json& value);

// Those that `type` allows. Where there is none, keywords such as `properties` stand in for it.
unsigned TypesToWrite(SchemaDocument& document, const Schemas& schemas);

// Nothing if there is neither a pattern nor a format. Lengths are the caller's then.
std::optional<Dfa> StringLanguage(SchemaDocument& document, const Schemas& schemas);
// The same, but it is always given, and heeds `enum` and `const`.
Dfa KeyLanguage(SchemaDocument& document, const Schemas& schemas);

// Nothing if there are no bounds and no step.
std::optional<Dfa> NumberLanguage(SchemaDocument& document, const Schemas& schemas);

// The values of `enum` and `const` that the other keywords allow. Nothing if neither is there.
std::optional<std::vector<const Json*>> ListedValues(SchemaDocument& document,
                                                     const Schemas& schemas);

}  // namespace ropewalk::grammar
