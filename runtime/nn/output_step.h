#pragma once

#include <cstdint>
#include <vector>

#include "kernels/step.h"

namespace ropewalk {

// A step cut down to its output rows, for layers that read the cache but write nothing to it.
class OutputStep {
 public:
  void Reserve(int max_rows);
  // Valid until the next call.
  Step Of(const Step& whole);

 private:
  std::vector<int32_t> token_ids_, positions_, rows_;
  std::vector<StepSequence> runs_;
};

}  // namespace ropewalk
