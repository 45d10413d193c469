#pragma once

#include "runtime/text/grammar/json.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {

struct SchemaOptions {
  // Refuses, by name, what cannot be enforced. Otherwise that is passed over.
  bool strict = true;
  // Allows objects alone, as a tool's arguments are.
  bool object = false;
};

// JSON that is valid under the schema. Call it with nothing declared and not yet defined.
Expr SchemaExpr(Speller& speller, const Json& schema, SchemaOptions options = {});

}  // namespace ropewalk::grammar
