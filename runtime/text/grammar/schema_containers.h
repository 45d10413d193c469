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

// Unless in `any_order`, declared properties come first, in the schemas' order. Others are written
// only where a schema speaks of them, or declares none.
Expr ObjectExpr(SchemaDocument& document, Notation& notation, const Schemas& schemas,
                bool any_order, const ValueMaker& value);

}  // namespace ropewalk::grammar
