#pragma once

#include "runtime/text/grammar/json.h"
#include "runtime/text/grammar/notation.h"

namespace ropewalk::grammar {

struct SchemaOptions {
  // Refuses, by name, what cannot be enforced. Otherwise that is passed over.
  bool strict = true;
  // Allows objects alone, as a tool's arguments are.
  bool object = false;
};

// The values that are valid under the schema. Call it with nothing declared and not yet defined.
Expr SchemaExpr(Notation& notation, const Json& schema, SchemaOptions options = {});

}  // namespace ropewalk::grammar
