// The op table. Eager calls, the compiler and the reference page all come from it.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "runtime/tensor/op.h"

namespace ropewalk::tensor::ops {

// Ordered by family.
std::span<const Op> AllOps();
StatusOr<const Op*> FindOp(std::string_view name);

// The first output of the op of that name.
StatusOr<Tensor> Apply(const Context& context, std::string_view name,
                       std::initializer_list<Tensor> inputs, const Options& options = {});

// The table as Markdown, for docs/tensor-ops.md.
std::string OpReference();

}  // namespace ropewalk::tensor::ops
