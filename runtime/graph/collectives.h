// Ops over one tensor on each of several devices. Output i is on the device of input i.
#pragma once

#include <span>

#include "base/status.h"
#include "runtime/graph/ir.h"

namespace ropewalk::graph {

Status AllReduce(const tensor::Context& context, const Options& options,
                 std::span<const Tensor> inputs, std::span<const Tensor> outputs);
Status AllGather(const tensor::Context& context, const Options& options,
                 std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace ropewalk::graph
