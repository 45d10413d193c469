// A value misses a schema if it breaks one of the keywords, so an exclusion is a kind of anyOf.
#pragma once

#include <vector>

#include "runtime/text/grammar/schema_cases.h"

namespace ropewalk::grammar {

// Settles one or more of a flattened case's exclusions. No value of the results fits those, but not
// every way to miss them is there: an array misses `items` by its first item, and an object misses
// a rule for properties by one that is declared.
std::vector<Case> SplitByExclusion(SchemaDocument& document, Case own);

}  // namespace ropewalk::grammar
