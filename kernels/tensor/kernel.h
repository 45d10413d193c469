// A kernel is a plain struct of arguments with a kId. RunItem(kernel, i) does one item of its work,
// on either backend: a GPU gives each item a thread, and the CPU runs ranges of them.
#pragma once

#include <cstdint>

#include "kernels/math.h"

namespace ropewalk::tensor {

enum class KernelId : uint8_t {
  kElementwise,
  kCopy,
  kOffsets,
  kScatter,
  kSortRuns,
  kMergeRuns,
  kRandom
};

// Where a kernel leaves the first bad value that it meets.
struct Fault {
  int32_t cause = 0;  // 0 if there was none; otherwise each kernel says what it means
  int64_t value = 0;

  RW_HOST_DEVICE void Report(int32_t new_cause, int64_t new_value) {
#if defined(__CUDA_ARCH__)
    if (atomicCAS(&cause, 0, new_cause) == 0) value = new_value;
#else
    if (__sync_bool_compare_and_swap(&cause, 0, new_cause)) value = new_value;
#endif
  }
};

// Kernels that gain from seeing a whole range overload this.
template <typename Kernel>
void RunRange(const Kernel& kernel, int64_t begin, int64_t end) {
  for (int64_t item = begin; item < end; ++item) RunItem(kernel, item);
}

}  // namespace ropewalk::tensor
