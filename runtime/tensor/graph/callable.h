// A module's functions in the form that map, reduce and window_reduce take.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "base/status.h"
#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

using Callables = std::map<std::string, Value::FunctionPtr, std::less<>>;

// Every function but main, of a module that has been simplified. They keep alive the tensors of
// `bound` that they use.
StatusOr<Callables> LinkFunctions(const Module& module, std::span<const Tensor> bound);

// Verifies, simplifies and links functions that are used outside any module.
StatusOr<Callables> CompileFunctions(const SourceModule& source, std::span<const Tensor> bound,
                                     const Context& context);

// The node's options, with the function that it names.
Options LinkedOptions(const Node& node, const Callables& callables);

}  // namespace ropewalk::tensor::graph
