// Float weights times float activations. A lane sums every 32nd run of eight columns in order, and
// the lanes are added in a fixed tree, however many tokens share the weights.
#include "kernels/cuda/model/epilogue.h"
#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kWarps = 4;
constexpr int kWarpRows = kTileRows / kWarps;
constexpr int kManyTokens = 8;  // as in an expert's tile

struct Params {
  MatMulTarget target;
  Rows x;
  TileExperts experts;
  bool operator==(const Params&) const = default;
};

template <DType kType, int kTokens>
__global__ void __launch_bounds__(kWarps* kWarp, 2) FloatMatMulKernel(Params p) {
  const int first_row = blockIdx.x * kTileRows + Warp() * kWarpRows;
  const int first_token = blockIdx.y * kTokens;
  MatMulTarget target = p.target;
  if (!p.experts.Select(blockIdx.y, target)) return;
  float sums[kTokens][kWarpRows] = {};
  for (int column = 8 * Lane(); column < p.x.width; column += 8 * kWarp) {
    EightFloats weights[kWarpRows];
    RW_UNROLL
    for (int r = 0; r < kWarpRows; ++r) {
      weights[r] =
          LoadEight<kType>(target.weights, (first_row + r) * FloatStride(p.x.width) + column);
    }
    RW_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      if (first_token + t >= p.x.count) break;
      const EightFloats x = LoadEight<DType::kF32>(p.x[first_token + t], column);
      RW_UNROLL
      for (int i = 0; i < 8; ++i) {
        // A row's padding may hold anything.
        const float value = column + i < p.x.width ? x.values[i] : 0.0F;
        RW_UNROLL
        for (int r = 0; r < kWarpRows; ++r)
          sums[t][r] = fmaf(weights[r].values[i], value, sums[t][r]);
      }
    }
  }
  // Lane i keeps result i.
  static_assert(kTokens * kWarpRows <= kWarp);
  float mine = 0;
  RW_UNROLL
  for (int i = 0; i < kTokens * kWarpRows; ++i) {
    if (first_token + i / kWarpRows >= p.x.count) break;
    const float total = WarpReduce(sums[i / kWarpRows][i % kWarpRows], Plus());
    if (Lane() == i) mine = total;
  }
  const int token = first_token + Lane() / kWarpRows;
  const int row = first_row + Lane() % kWarpRows;
  if (Lane() < kTokens * kWarpRows && token < p.x.count && row < target.rows) {
    Finish(target, token, row, mine);
  }
}

template <int kTokens>
KernelLaunch Multiply(DType type, const Params& params) {
  const auto kernel = type == DType::kF32   ? FloatMatMulKernel<DType::kF32, kTokens>
                      : type == DType::kF16 ? FloatMatMulKernel<DType::kF16, kTokens>
                                            : FloatMatMulKernel<DType::kBF16, kTokens>;
  const Grid grid = {DivideUp(params.target.rows, kTileRows), DivideUp(params.x.count, kTokens)};
  return {params.experts.Label(type, params.x, params.target.rows), kernel, grid, kWarps * kWarp,
          params};
}

}  // namespace

KernelLaunch MultiplyFloats(DType type, Rows x, const MatMulTarget& target, TileExperts experts) {
  const Params params = {target, x, experts};
  return x.count == 1 ? Multiply<1>(type, params) : Multiply<kManyTokens>(type, params);
}

}  // namespace ropewalk::kernels::cuda::model
