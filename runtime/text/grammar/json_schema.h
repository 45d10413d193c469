#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/text/grammar/json.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {

struct SchemaOptions {
  // Refuses, by name, what cannot be enforced. Otherwise that alone is passed over, and the
  // builder is warned. If that is all of the schema, the result is kNever.
  bool strict = true;
  // Allows objects alone, as a tool's arguments are.
  bool object = false;
  // Lets properties come in any order, and not just in the schema's.
  bool any_order = false;
  std::string_view subject;  // names the schema in warnings
};

// The values that are valid under the schema. Call it with nothing declared and not yet defined.
Expr SchemaExpr(Notation& notation, const Json& schema, const SchemaOptions& options = {});

// For each property of an object, the set of JsonTypes that its grammar may give it.
struct PropertyTypes {
  unsigned Of(std::string_view key) const;

  std::map<std::string, unsigned, std::less<>> declared;
  unsigned others = 0;
};

// If the schema is too complex to tell, any property may have any type.
PropertyTypes FindPropertyTypes(const Json& schema, Budget& budget);

}  // namespace ropewalk::grammar
