// A kernel is a plain struct of arguments whose items are independent, and both backends run the
// same code for it: a GPU gives each item a thread, and the CPU runs ranges of them. That code is
// RunItem(kernel, item), or for a RangeKernel kernel(begin, end).
#pragma once

#include <cstdint>
#include <variant>

#include "kernels/numeric/math.h"

namespace ropewalk::tensor::inline portable {

using Kernel = std::variant<
    const struct ElementwiseKernel*, const struct CopyKernel*, const struct OffsetsKernel*,
    const struct ScatterKernel*, const struct SortRunsKernel*, const struct MergeRunsKernel*,
    const struct RandomKernel*, const struct WrapSums*, const struct Rescale*,
    const struct TurnAngles*, const struct RotatePairs*, const struct DivideValues*,
    const struct SetAsideNonFinite*, const struct FailNonFinite*, const struct TakeFactor*,
    const struct PermutationFromSwaps*, const struct OrderEigenpairs*, const struct Unfold*,
    const struct RankPiecesKernel*, const struct PlaceExtremeKernel*>;

template <typename T>
concept RangeKernel = requires(const T& kernel, int64_t item) { kernel(item, item); };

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

}  // namespace ropewalk::tensor::inline portable
