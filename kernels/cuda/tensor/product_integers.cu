// Integer matrix products. A block takes square tiles of the result, and stages its operands
// through shared memory. Sums are unsigned, so that they wrap.
#include <algorithm>

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/tensor/launches.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

using tensor::MatrixProduct;

constexpr int kThreads = 128;
constexpr int kByteTile = 64;
constexpr int kWideTile = 32;
constexpr int64_t kMaxBlocks = 1 << 16;

template <int kTile>
constexpr int64_t TileCount(const MatrixProduct& p) {
  return p.batch * DivideUp<int64_t>(p.m, kTile) * DivideUp<int64_t>(p.n, kTile);
}

template <int kTile>
struct Tile {
  RW_DEVICE Tile(const MatrixProduct& p, int64_t index) {
    const int64_t across = DivideUp<int64_t>(p.n, kTile);
    const int64_t down = DivideUp<int64_t>(p.m, kTile);
    matrix = index / (across * down);
    row = index / across % down * kTile;
    column = index % across * kTile;
  }

  // Fills a[row][k] and b[column][k] for kTile values of k from `first`, with zeros past the edges.
  template <typename T, int kPitch>
  RW_DEVICE void Stage(const MatrixProduct& p, int64_t first, T (*a)[kPitch],
                       T (*b)[kPitch]) const {
    const auto stage = [&](const tensor::ProductOperand& x, int64_t start, int64_t lines,
                           int64_t line_stride, int64_t k_stride, T(*to)[kPitch]) {
      const T* from = static_cast<const T*>(x.data) + matrix * x.batch_stride;
      for (int i = Thread(); i < kTile * kTile; i += kThreads) {
        // Neighbouring threads read neighbouring elements.
        const int line = k_stride == 1 ? i / kTile : i % kTile;
        const int k = k_stride == 1 ? i % kTile : i / kTile;
        const bool inside = start + line < lines && first + k < p.k;
        to[line][k] = inside ? from[(start + line) * line_stride + (first + k) * k_stride] : 0;
      }
    };
    __syncthreads();
    stage(p.a, row, p.m, p.a.row_stride, p.a.column_stride, a);
    stage(p.b, column, p.n, p.b.column_stride, p.b.row_stride, b);
    __syncthreads();
  }

  template <typename Sum>
  RW_DEVICE void Store(const MatrixProduct& p, int i, int j, Sum sum) const {
    if (row + i >= p.m || column + j >= p.n) return;
    static_cast<Sum*>(p.c)[matrix * p.c_batch_stride + (row + i) * p.c_row_stride + column + j] =
        sum;
  }

  int64_t matrix, row, column;
};

struct alignas(16) ByteStage {
  // The padding spreads a fragment's rows over all banks.
  int8_t lines[2 * kByteTile][kByteTile + 16];  // a's rows, then b's columns
  uint32_t totals[2 * kByteTile];
};

// Each warp has a quarter of the tile on tensor cores, and each thread adds up one line, for
// sum (a - za)(b - zb) = sum ab - zb sum a - za sum b + k za zb.
__global__ void __launch_bounds__(kThreads) ByteProductKernel(MatrixProduct p) {
  ByteStage& stage = Shared<ByteStage>();
  const int top = Warp() / 2 * 32 + Lane() / 4;
  const int left = Warp() % 2 * 32;
  const auto word = [&](int line, int k) {
    uint32_t bits;
    memcpy(&bits, __builtin_assume_aligned(&stage.lines[line][k + Lane() % 4 * 4], 4), 4);
    return bits;
  };
  const auto za = static_cast<uint32_t>(p.a.zero_point);
  const auto zb = static_cast<uint32_t>(p.b.zero_point);
  for (int64_t index = blockIdx.x; index < TileCount<kByteTile>(p); index += gridDim.x) {
    const Tile<kByteTile> tile(p, index);
    int32_t sums[2][4][4] = {};
    uint32_t total = 0;
    for (int64_t first = 0; first < p.k; first += kByteTile) {
      tile.Stage(p, first, stage.lines, stage.lines + kByteTile);
      for (int k = 0; (za | zb) != 0 && k < kByteTile; ++k) total += stage.lines[Thread()][k];
      for (int k = 0; k < kByteTile && first + k < p.k; k += 32) {
        RW_UNROLL
        for (int i = 0; i < 2; ++i) {
          const int row = top + 16 * i;
          const Words4 a = {word(row, k), word(row + 8, k), word(row, k + 16),
                            word(row + 8, k + 16)};
          RW_UNROLL
          for (int j = 0; j < 4; ++j) {
            const int column = kByteTile + left + 8 * j + Lane() / 4;
            MmaBytes32(sums[i][j], a, word(column, k), word(column, k + 16));
          }
        }
      }
    }
    stage.totals[Thread()] = total;
    __syncthreads();
    RW_UNROLL
    for (int e = 0; e < 32; ++e) {
      const int row = top + 16 * (e / 16) + 8 * (e % 4 / 2);
      const int column = left + 8 * (e / 4 % 4) + Lane() % 4 * 2 + e % 2;
      tile.Store(p, row, column,
                 static_cast<uint32_t>(sums[e / 16][e / 4 % 4][e % 4]) - zb * stage.totals[row] -
                     za * stage.totals[kByteTile + column] + static_cast<uint32_t>(p.k) * za * zb);
    }
    __syncthreads();
  }
}

template <typename T>
struct WideStage {
  T a[kWideTile][kWideTile + 1];
  T b[kWideTile][kWideTile + 1];
};

// A lane takes a column, and a warp every fourth row.
template <typename T, typename Sum>
__global__ void __launch_bounds__(kThreads) WideProductKernel(MatrixProduct p) {
  constexpr int kWarps = kThreads / kWarp;
  WideStage<T>& stage = Shared<WideStage<T>>();
  for (int64_t index = blockIdx.x; index < TileCount<kWideTile>(p); index += gridDim.x) {
    const Tile<kWideTile> tile(p, index);
    Sum sums[kWideTile / kWarps] = {};
    for (int64_t first = 0; first < p.k; first += kWideTile) {
      tile.Stage(p, first, stage.a, stage.b);
      for (int k = 0; k < kWideTile; ++k) {
        RW_UNROLL
        for (int i = 0; i < kWideTile / kWarps; ++i) {
          sums[i] += static_cast<Sum>(stage.a[i * kWarps + Warp()][k]) *
                     static_cast<Sum>(stage.b[Lane()][k]);
        }
      }
    }
    RW_UNROLL
    for (int i = 0; i < kWideTile / kWarps; ++i)
      tile.Store(p, i * kWarps + Warp(), Lane(), sums[i]);
  }
}

template <int kTile>
Grid GridOf(const MatrixProduct& p) {
  return {static_cast<int>(std::min(TileCount<kTile>(p), kMaxBlocks))};
}

template <typename T, typename Sum>
KernelLaunch MultiplyWide(const MatrixProduct& p) {
  return {{"integer product"}, WideProductKernel<T, Sum>, GridOf<kWideTile>(p), kThreads, p,
          sizeof(WideStage<T>)};
}

}  // namespace

KernelLaunch MultiplyIntegers(const MatrixProduct& p) {
  if (tensor::SizeOf(p.type) == 2) return MultiplyWide<int16_t, uint64_t>(p);
  if (tensor::SizeOf(p.type) == 4) return MultiplyWide<int32_t, uint32_t>(p);
  if (tensor::SizeOf(p.type) == 8) return MultiplyWide<int64_t, uint64_t>(p);
  return {{"byte product"}, ByteProductKernel, GridOf<kByteTile>(p), kThreads, p,
          sizeof(ByteStage)};
}

}  // namespace ropewalk::kernels::cuda::tensors
