// One run of a model over a step, and the memory that it works in.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/nn/needs.h"

namespace ropewalk::nn {

// What a model's layers have declared, for steps of up to `max_rows`.
class Workspace {
 public:
  // Allocates nothing on a device, so that memory can be planned first.
  Workspace(const Needs& needs, int max_rows);

  int64_t bytes() const { return floats_ * max_rows_ * int64_t{sizeof(float)}; }
  Status Allocate(kernels::Backend& backend);

  Rows At(const Scratch& scratch, int rows) const;
  KvSlot SlotOf(const PagedCache& cache) const { return slots_[cache.index]; }

  // Each of these two is valid until it is called again.
  // The step of the output rows alone. It has no recurrent states.
  Step OutputsOf(const Step& whole);
  // Each row's position, less the tokens that its run has dropped.
  std::span<const int32_t> KeptPositions(const Step& step);

 private:
  int max_rows_;
  std::array<int64_t, 3> starts_ = {};  // of each lifetime, in floats for each row
  int64_t floats_ = 0;
  std::vector<KvSlot> slots_;
  Buffer memory_;
  std::vector<int32_t> token_ids_, positions_, output_rows_, kept_positions_;
  std::vector<StepSequence> runs_;
};

// Rows that take the place of their tokens' embeddings. They are padded as Rows are.
struct GivenRows {
  int first_row = 0;
  std::vector<float> values;
};

// What every layer is given. Its rows are those of `step`.
struct Pass {
  kernels::Backend& backend;
  Workspace& workspace;
  Step step;
  // For a model that has token types, each row's.
  std::span<const int32_t> token_types = {};
  std::span<const GivenRows> given = {};

  Rows operator[](const Scratch& scratch) const { return workspace.At(scratch, step.rows()); }
  template <size_t kCount>
  std::array<Rows, kCount> operator[](const std::array<Scratch, kCount>& parts) const {
    std::array<Rows, kCount> rows;
    for (size_t i = 0; i < kCount; ++i) rows[i] = (*this)[parts[i]];
    return rows;
  }

  // Goes on with only the output rows, of the step and of `carried`. It is for when the cache is
  // complete, and at most once in a pass. Attention then needs another BeginStep.
  void KeepOutputRows(std::initializer_list<Scratch> carried);
};

}  // namespace ropewalk::nn
