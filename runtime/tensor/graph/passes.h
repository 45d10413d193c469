// The compiler's passes, in the order that they run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

// Checks names, references, shapes, types and limits, and refuses recursion. A function named
// "main" is public.
StatusOr<Module> Verify(const SourceModule& source, int num_replicas);

// Replaces each call with its function's body, and drops the functions that were only called.
Status Inline(Module& module);

// Keeps one of the nodes that do the same to the same inputs, so that a weight which is prepared in
// a loop, or in a function that is called often, is prepared and held once.
void MergeDuplicates(Function& function);

// Lowers batch_matmul, and a float dot of the same form, to matmul and what narrows its result.
Status RewriteMatmul(Function& function);

// Computes the small values that depend on literals alone. An op that fails is left to fail when
// it runs. The error is the context's own.
Status FoldConstants(Function& function, const Context& context);

// Drops the nodes that no result depends on, and the private functions that nothing names.
void RemoveDeadCode(Function& function);
void RemoveDeadCode(Module& module);

// Makes the function that each of `partitions` devices runs. Products split their weights, splits
// flow through the ops that allow it, and collectives make values whole where they must be.
void Partition(Function& function, int partitions);

// Marks the nodes that depend on no argument, unless their results would be too large to keep.
void HoistToLoad(Function& function);

// Merges elementwise nodes whose results only each other read. It leaves dead constants behind.
void FuseElementwise(Function& function);

struct BufferPlan {
  static constexpr int64_t kNotInArena = -1;

  // For each value. Arguments, results, views and values set at load are not in the arena.
  std::vector<int64_t> offsets;
  int64_t arena_bytes = 0;
  int64_t result_bytes = 0;
};

// Places the values in between in one arena, where those that are never alive together overlap.
StatusOr<BufferPlan> PlanBuffers(const Function& function);

// Inlines, merges, rewrites, folds and removes dead code in every function.
Status Simplify(Module& module, const Context& context);

// The module as text, with main first, cut at kMaxTextBytes. `plan` is main's.
std::string Print(const Module& module, const BufferPlan* plan = nullptr);

}  // namespace ropewalk::tensor::graph
