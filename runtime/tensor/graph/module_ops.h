// The rules of the ops that are not in the op table: call, batch_matmul and the collectives.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

struct CheckedOp {
  Node node;  // with no inputs or outputs yet
  Specs results;
};

// Checks any op that a module may hold. Of `functions` it reads only names and declared specs.
StatusOr<CheckedOp> CheckOp(std::string_view name, std::span<const Spec> inputs,
                            const Options& options, std::span<const SourceFunction> functions,
                            int num_replicas);

struct Stage {
  const Op* op = nullptr;
  Options options;
  Spec result;
};

// The ops that a batch_matmul stands for. The first takes its inputs, and any second that result.
StatusOr<std::vector<Stage>> LowerBatchMatmul(std::span<const Spec> inputs, const Options& options);

// The binary op that an all_reduce combines with.
StatusOr<const Op*> ReductionOf(const Options& options);

}  // namespace ropewalk::tensor::graph
