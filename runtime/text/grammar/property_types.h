#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/text/grammar/schema_scalars.h"

namespace ropewalk::grammar {

// For each property of an object, the set of JsonTypes that its grammar may give it.
struct PropertyTypes {
  unsigned Of(std::string_view key) const;

  std::map<std::string, unsigned, std::less<>> declared;
  unsigned others = 0;
};

// If the schema is too complex to tell, any property may have any type.
PropertyTypes FindPropertyTypes(const Json& schema, Budget& budget);

}  // namespace ropewalk::grammar
