// A value is compiled against all the schemas that apply to it at once. allOf and $ref add to that
// set. anyOf, and each keyword that can be put as one, splits it into one set for each branch.
#pragma once

#include <compare>
#include <optional>
#include <set>
#include <vector>

#include "runtime/text/grammar/schema_document.h"

namespace ropewalk::grammar {

// A keyword's value that a branch has been taken from, or a schema that has been excluded.
struct Decision {
  enum Kind : uint8_t { kBranch, kNot };
  auto operator<=>(const Decision&) const = default;

  const Json* about;
  Kind kind;
};

struct Case {
  Case With(const Json& branch) const;
  Case Without(const Json& branch) const;
  auto operator<=>(const Case&) const = default;

  Schemas schemas;
  std::vector<Decision> decided;
  Schemas excluded;  // that the value must not fit
};

// Which of the keywords that multiply cases are enforced. The others are rejected, except that a
// oneOf is quietly an anyOf if `exclusive` alone is off.
struct Conditions {
  static Conditions None() { return {.enforced = false}; }

  bool enforced = true;  // not, if, the dependencies, and that just one branch of a oneOf fits
  bool exclusive = true;
  std::set<const Json*> inclusive;  // schemas whose oneOf is an anyOf
};

struct Split {
  std::vector<Case> cases;
  const Json* one_of = nullptr;  // the schema, if they are its oneOf's branches and are kept apart
};

// Takes a flattened case's next decision. Nothing if there is none left.
std::optional<Split> SplitCase(SchemaDocument& document, Case own, const Conditions& conditions);

// The types that a quick look at flattened schemas does not rule out.
unsigned PossibleTypes(SchemaDocument& document, const Schemas& schemas);
// Flattens the case.
bool IsPossible(SchemaDocument& document, Case& own);

// The flattened schemas of each way to take the decisions.
std::vector<Schemas> DecidedCases(SchemaDocument& document, Schemas schemas,
                                  const Conditions& conditions = {});

// Derived schemas: for values of some types, for just one array or object, and for values without
// a key.
const Json& OfTypes(SchemaDocument& document, unsigned types);
const Json& OfTypes(SchemaDocument& document, unsigned types, Json keywords);
const Json& ShapeOf(SchemaDocument& document, const Json& container);
const Json& Lacking(SchemaDocument& document, const std::string& key, unsigned types);

// A value misses a schema if it breaks one of the keywords, so an exclusion is a kind of anyOf.

// Settles one or more of a flattened case's exclusions. No value of the results fits those, but not
// every way to miss them is there: an array misses `items` by its first item, and an object misses
// a rule for properties by one that is declared.
std::vector<Case> SplitByExclusion(SchemaDocument& document, Case own);

}  // namespace ropewalk::grammar
