// A value is compiled against all the schemas that apply to it at once. allOf and $ref add to that
// set, and anyOf splits it into one set for each branch.
#pragma once

#include <optional>
#include <vector>

#include "runtime/text/grammar/schema_document.h"

namespace ropewalk::grammar {

struct Case {
  Case With(const Json& branch) const;
  auto operator<=>(const Case&) const = default;

  Schemas schemas;
  std::vector<const Json*> decided;  // the anyOf and oneOf lists that a branch has been taken from
};

struct Alternatives {
  const Json* schema;
  const Json* branches;
  bool exclusive;
};

// The next list that a flattened case has to take a branch from.
std::optional<Alternatives> Undecided(SchemaDocument& document, const Case& own);

// The flattened schemas of each way to take the branches.
std::vector<Schemas> DecidedCases(SchemaDocument& document, Schemas schemas);

}  // namespace ropewalk::grammar
