// Runs a mixture of experts. A slot is one token's use of one expert, and slots are sorted by
// expert, so that each expert's weights are read once for all its tokens.
#pragma once

#include <cstddef>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/simd/table.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels::cpu {

class ExpertMixer {
 public:
  ExpertMixer(const simd::SimdKernels& simd, ThreadPool& pool) : simd_(simd), pool_(pool) {}

  static int64_t ScratchBytes(const ScratchLimits& limits);
  void Reserve(const ScratchLimits& limits, std::byte* scratch);

  // As Backend::MixExperts.
  void Mix(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out);

 private:
  // Some slots of one expert, no more than a kernel takes.
  struct Batch {
    int expert, first_slot, slots;
  };

  void Route(Rows scores, const ExpertSet& experts);
  void SortByExpert(int choices, int experts);
  simd::MatMulInput InputOf(const Batch& batch, Rows slots) const;
  void Prepare(InputForms forms, Rows slots) const;
  // Calls body(batch, its input, band) for each band of an expert's outputs.
  template <typename Body>
  void ForEachBand(Rows slots, int outputs, const Body& body) const;

  const simd::SimdKernels& simd_;
  ThreadPool& pool_;
  float* wide_ = nullptr;  // each slot's input, and then its output
  float* hidden_ = nullptr;
  std::byte* prepared_ = nullptr;

  // For each of each token's choices, which are in order of expert.
  std::vector<int32_t> chosen_, slot_of_;
  std::vector<float> weights_;
  std::vector<int> next_slot_;  // for each expert
  std::vector<Batch> batches_;
};

}  // namespace ropewalk::kernels::cpu
