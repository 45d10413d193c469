// The grammars of arrays and objects, from flattened schemas.
#pragma once

#include <functional>

#include "runtime/text/grammar/schema_document.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {

// Gives the expression for an item or a property's value.
using ValueMaker = std::function<Expr(Schemas)>;

Expr ArrayExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
               const ValueMaker& value);

// Declared properties come first, in the schemas' order. Others are written only where a schema
// speaks of them, or declares none.
Expr ObjectExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
                const ValueMaker& value);

// Whether `other` requires a property that ObjectExpr never writes for `own`.
bool LacksRequiredProperty(SchemaDocument& document, const Schemas& own, const Schemas& other);

}  // namespace ropewalk::grammar
