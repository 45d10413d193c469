// Float weights times float activations. A thread sums one chunk of one row in order from zero, and
// the chunks are then added in order.
#include "kernels/cuda/model/matmul_kernels.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kChunksAtOnce = kMatMulThreads / kTileRows;

template <int kTokens>
struct ChunkSums {
  float sums[kChunksAtOnce][kTokens][kTileRows];
};

template <DType kType, int kTokens>
__global__ void __launch_bounds__(kMatMulThreads, 2) FloatMatMulKernel(MatMulParams p) {
  int first_row = 0;
  MatMulTarget target = FindTarget(p, kTileRows, first_row);
  const int first_token = blockIdx.y * kTokens;
  if (!p.experts.Select(first_token / kTileTokens, target)) return;
  const int tokens = Min(p.tokens - first_token, kTokens);
  const float* x = static_cast<const float*>(p.input) + first_token * Rows::Stride(p.columns);
  const int row = Thread() % kTileRows;
  // A thread's chunk among those at once, and then the token whose chunks it adds.
  const int place = Thread() / kTileRows;
  auto& shared = Shared<ChunkSums<kTokens>>();

  float total = 0;
  for (int first_chunk = 0; first_chunk < p.chunks(); first_chunk += kChunksAtOnce) {
    float sums[kTokens] = {};
    const int begin = (first_chunk + place) * kChunkColumns;
    for (int column = begin; column < Min(begin + kChunkColumns, p.columns); column += 8) {
      const EightFloats weights =
          LoadEight<kType>(target.weights, FloatIndex(first_row + row, column, p.columns));
      RW_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        if (t >= tokens) break;
        const EightFloats values = LoadEight<DType::kF32>(x, t * Rows::Stride(p.columns) + column);
        RW_UNROLL
        for (int i = 0; i < 8; ++i) {
          // A row's padding may hold anything.
          if (column + i < p.columns) sums[t] = fmaf(weights.values[i], values.values[i], sums[t]);
        }
      }
    }
    RW_UNROLL
    for (int t = 0; t < kTokens; ++t) shared.sums[place][t][row] = sums[t];
    __syncthreads();
    for (int i = 0; i < kChunksAtOnce && place < tokens; ++i) total += shared.sums[i][place][row];
    __syncthreads();
  }
  if (place < tokens && first_row + row < target.rows) {
    Finish(target, first_token + place, first_row + row, total);
  }
}

template <int kTokens>
Variant FloatVariant(DType type) {
  const auto kernel = type == DType::kF32   ? FloatMatMulKernel<DType::kF32, kTokens>
                      : type == DType::kF16 ? FloatMatMulKernel<DType::kF16, kTokens>
                                            : FloatMatMulKernel<DType::kBF16, kTokens>;
  return {kernel, kTileRows, kTokens, sizeof(ChunkSums<kTokens>)};
}

}  // namespace

KernelLaunch MultiplyFloats(DType type, const Product& product) {
  const Variant variant =
      product.x.count == 1 ? FloatVariant<1>(type) : FloatVariant<kTileTokens>(type);
  return variant.Launch(type, product, product.x.data);
}

}  // namespace ropewalk::kernels::cuda::model
