// The grammars of arrays and objects, from flattened schemas.
#pragma once

#include <functional>

#include "runtime/text/grammar/notation.h"
#include "runtime/text/grammar/schema_document.h"

namespace ropewalk::grammar {

// Gives the expression for an item or a property's value. `key` is null unless it is declared.
using ValueMaker = std::function<Expr(Schemas, const std::string* key)>;

Expr ArrayExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
               const ValueMaker& value);

// Declared properties come first, in the notation's order. Others are written only where a schema
// speaks of them, or declares none.
Expr ObjectExpr(SchemaDocument& document, Notation& notation, const Schemas& schemas,
                const ValueMaker& value);

// Visits the schemas of each value that ObjectExpr would ask for.
void ForEachProperty(SchemaDocument& document, const Schemas& schemas,
                     const std::function<void(Schemas, const std::string* key)>& visit);

// Whether `other` requires a property that ObjectExpr never writes for `own`.
bool LacksRequiredProperty(SchemaDocument& document, const Schemas& own, const Schemas& other);

}  // namespace ropewalk::grammar
