#include "kernels/cpu/simd/entry_points.h"

namespace ropewalk::HWY_NAMESPACE {

const SimdKernels kKernels = {
    .quantize_row = QuantizeRow,
    .multiply_quantized = MultiplyQuantized,
    .multiply_floats = MultiplyFloats,
    .finish_band = FinishBand,
    .embed_row = EmbedRow,
    .normalize = Normalize,
    .rope_and_store = RopeAndStore,
    .attend = Attend,
    .sample = Sample,
};

}  // namespace ropewalk::HWY_NAMESPACE
