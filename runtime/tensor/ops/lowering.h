#pragma once

#include <span>

#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/op.h"

namespace ropewalk::tensor {

// Writes an elementwise op as code. This is also its type rule.
StatusOr<Term> Lower(CodeBuilder& builder, const Op& op, std::span<const Term> inputs,
                     const Options& options);

}  // namespace ropewalk::tensor
