// Ops that run one by one as they were written, with no compiling.
#pragma once

#include <vector>

#include "base/status.h"
#include "runtime/tensor/graph/callable.h"
#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

struct OpListSource {
  // Their bound operands are `stored`, and they have no arguments.
  std::vector<SourceOp> ops;
  std::vector<bool> keep;  // for each op, whether its results are wanted
  std::vector<Tensor> stored;
  std::vector<SourceFunction> functions;
  // Where all run. If null, each runs where its first input that is not a literal lies.
  kernels::Device* device = nullptr;
};

class OpList {
 public:
  // Checks every op, and that the devices have room for the results. It allocates none of them.
  // The context's device is for the ops that nothing else places.
  static StatusOr<OpList> Plan(OpListSource source, const Context& context);

  // Whether running it takes less time than waking another thread would.
  bool is_tiny() const { return tiny_; }
  size_t kept_count() const { return kept_count_; }

  // Gives the results of each op, or none if they are not kept, once the devices have finished.
  StatusOr<std::vector<Tensors>> Run(const Context& context, OpObserver* observer) &&;

 private:
  friend class OpListPlanner;

  struct Slot {
    Spec spec;
    kernels::Device* device = nullptr;  // null for a literal
    Tensor value;
    int last_reader = -1;  // past the last step if it is kept
  };

  struct Step {
    int source_op = 0;
    const Op* op = nullptr;  // null for a call of the option "function"
    Options options;
    kernels::Device* device = nullptr;
    Ints inputs;
    Ints outputs;
  };

  std::vector<Slot> slots_;
  std::vector<Step> steps_;
  std::vector<bool> keep_;
  std::vector<int> last_steps_;  // of each op
  size_t kept_count_ = 0;
  bool tiny_ = true;
};

}  // namespace ropewalk::tensor::graph
