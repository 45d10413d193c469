// Lays a convolution's windows out as the columns of a matrix, so that it becomes a product.
#pragma once

#include <cstdint>

#include "kernels/numeric/math.h"

namespace ropewalk::tensor::inline portable {

inline constexpr int kSpatialAxes = 3;

struct ConvAxis {
  int32_t input = 1, window = 1, output = 1;
  int32_t stride = 1, low_padding = 0, input_dilation = 1, kernel_dilation = 1;

  // The input's index under this tap of this output's window, or -1 for a zero.
  constexpr int64_t Source(int64_t place, int64_t tap) const {
    int64_t at = place * stride + tap * kernel_dilation - low_padding;
    if (at < 0) return -1;
    if (input_dilation != 1) at = at % input_dilation == 0 ? at / input_dilation : input;
    return at < input ? at : -1;
  }
};

// The result is [group][channel][tap] by `columns` outputs, counted through [image][place] from
// `first_column`. An item is one of its elements.
struct Unfold {
  const void* from;  // [image][channel][place]
  void* to;
  int64_t first_column, columns;
  int64_t group_channels;
  int64_t image_stride, group_stride;  // in channels
  ConvAxis axes[kSpatialAxes];
  int32_t element_bytes;  // 2, 4, 8 or 16

  struct Pair {
    uint64_t low, high;
  };

  // Goes along the last axis for as long as nothing else changes.
  template <typename Element>
  RW_HOST_DEVICE void Copy(int64_t begin, int64_t end) const {
    const ConvAxis inner = axes[2];
    for (int64_t i = begin; i < end;) {
      int64_t tap = i / columns;
      int64_t place = first_column + i % columns;
      const int64_t inner_tap = tap % inner.window;
      const int64_t inner_place = place % inner.output;
      tap /= inner.window;
      place /= inner.output;
      int64_t offset = 0;
      int64_t stride = inner.input;
      bool inside = true;
      RW_UNROLL
      for (int a = kSpatialAxes - 2; a >= 0; --a) {
        const int64_t source = axes[a].Source(place % axes[a].output, tap % axes[a].window);
        inside = inside && source >= 0;
        offset += source * stride;
        stride *= axes[a].input;
        tap /= axes[a].window;
        place /= axes[a].output;
      }
      offset += stride *
                (place * image_stride + tap / group_channels * group_stride + tap % group_channels);
      int64_t run = inner.output - inner_place;
      if (columns - i % columns < run) run = columns - i % columns;
      if (end - i < run) run = end - i;
      for (int64_t j = 0; j < run; ++j) {
        const int64_t source = inside ? inner.Source(inner_place + j, inner_tap) : -1;
        static_cast<Element*>(to)[i + j] =
            source < 0 ? Element{} : static_cast<const Element*>(from)[offset + source];
      }
      i += run;
    }
  }

  RW_HOST_DEVICE void operator()(int64_t begin, int64_t end) const {
    if (element_bytes == 2) return Copy<uint16_t>(begin, end);
    if (element_bytes == 4) return Copy<uint32_t>(begin, end);
    if (element_bytes == 8) return Copy<uint64_t>(begin, end);
    Copy<Pair>(begin, end);
  }
};

}  // namespace ropewalk::tensor::inline portable
