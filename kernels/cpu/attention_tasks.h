// Shares a step's attention out among the threads.
#pragma once

#include <cstddef>
#include <vector>

#include "kernels/cpu/simd/table.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels::cpu {

class AttentionTasks {
 public:
  static constexpr int64_t kScratchBytes = 8 << 20;

  AttentionTasks(const simd::SimdKernels& simd, ThreadPool& pool) : simd_(simd), pool_(pool) {}

  void Reserve(int rows, std::byte* scratch);
  // As Backend::Attend.
  void Run(const Step& step, KvSlot slot, Rows q, Rows out, Rows kept_q, const float* sinks);

 private:
  // Whether the pieces would leave threads idle, and there is room to cut their keys up too.
  bool PlanParts(const KvLayout& layout);

  const simd::SimdKernels& simd_;
  ThreadPool& pool_;
  float* states_ = nullptr;
  int states_per_head_ = 0;
  std::vector<simd::AttentionTask> pieces_;  // of KV head 0
  std::vector<simd::AttentionTask> parts_;
};

}  // namespace ropewalk::kernels::cpu
