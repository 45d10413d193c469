// What flattened schemas say about types, strings, numbers and listed values.
#pragma once

#include <optional>
#include <vector>

#include "runtime/text/grammar/schema_document.h"

namespace ropewalk::grammar {

unsigned TypeOf(const Json& value);

unsigned AllowedTypes(SchemaDocument& document, const Schemas& schemas);
// Those that are allowed. Where there is no `type`, keywords such as `properties` stand in for it.
unsigned TypesToWrite(SchemaDocument& document, const Schemas& schemas);

// Nothing if there is neither a pattern nor a format. Lengths are the caller's then.
std::optional<Dfa> StringLanguage(SchemaDocument& document, const Schemas& schemas);
// The same, but it is always given, and heeds `enum` and `const`.
Dfa KeyLanguage(SchemaDocument& document, const Schemas& schemas);

struct NumberBound {
  const Json* value;
  bool lower;
  bool exclusive;
};
std::vector<NumberBound> BoundsOf(SchemaDocument& document, const Json& schema);
const Json* StepOf(SchemaDocument& document, const Json& schema);
// Nothing if any number will do.
std::optional<Dfa> NumberLanguage(SchemaDocument& document, const Schemas& schemas);

using Values = std::vector<const Json*>;

// The values of a schema's `const`, and those of its `enum`.
std::vector<Values> ListsOf(SchemaDocument& document, const Json& schema);
// Of arrays and objects, the types that every list has.
unsigned ListedContainers(SchemaDocument& document, const Schemas& schemas);
// The scalars of an allowed type that are in every list. Nothing if there is no list.
std::optional<Values> CommonScalars(SchemaDocument& document, const Schemas& schemas);
// Each once, unless a derived schema excludes it.
Values WithoutExcluded(SchemaDocument& document, const Schemas& schemas, Values scalars);
// Those of null, true and false that have one of the `types`, and are not excluded.
Values WordsToWrite(SchemaDocument& document, const Schemas& schemas, unsigned types);
// For a decided case, the listed scalars that all keywords allow. Nothing if it is no scalar, or
// need not be a listed one.
std::optional<Values> ListedValues(SchemaDocument& document, const Schemas& schemas);

}  // namespace ropewalk::grammar
