#include "kernels/cpu/simd/entry_points.h"

namespace ropewalk::HWY_NAMESPACE {

const SimdKernels kKernels = {
    .quantize_row = QuantizeRow,
    .multiply_quantized = MultiplyQuantized,
    .multiply_floats = MultiplyFloats,
    .finish_band = FinishBand,
    .change_row = ChangeRow,
    .embed_row = EmbedRow,
    .normalize = Normalize,
    .rope_and_store = RopeAndStore,
    .attend = Attend,
    .fold_segments = FoldSegments,
    .run_delta_rule = RunDeltaRule,
    .sample = Sample,
};

}  // namespace ropewalk::HWY_NAMESPACE
