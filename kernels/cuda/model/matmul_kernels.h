// The kernels of products on tensor cores, for any kind of weights.
//
// For few tokens the segments of columns go to different warps, and for many one warp takes them in
// turn; the bits are the same.
//
// A kind of Weights is a lane's part of one Weights::Tile. Its AddTo(activations, live tiles, sums)
// adds that chunk to each token tile, of which only the first are live and will be stored.
#pragma once

#include <algorithm>

#include "kernels/cuda/model/epilogue.h"
#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {

inline constexpr int kMatMulThreads = kMostSegments * kWarp;
// The wide kernel's block takes a row tile for each warp.
inline constexpr int kWideRows = kMatMulThreads / kWarp * kTileRows;
// The most token tiles of a narrow block.
inline constexpr int kNarrowTiles = 4;

struct MatMulParams {
  MatMulTarget targets[kMaxFusedTargets];
  const void* input;
  int tokens;
  int columns;
  TileExperts experts;
  bool operator==(const MatMulParams&) const = default;

  RW_DEVICE int chunks() const { return DivideUp(columns, kChunkColumns); }
  RW_DEVICE int token_tiles() const { return DivideUp(tokens, kTileTokens); }
  template <typename Weights>
  RW_DEVICE const auto* TileAt(int chunk, int token_tile) const {
    return static_cast<const typename Weights::Activations*>(input) + chunk * token_tiles() +
           token_tile;
  }
};

// The targets' rows lie end to end along the grid. Leaves `first_row` at this block's.
RW_DEVICE MatMulTarget FindTarget(const MatMulParams& p, int block_rows, int& first_row) {
  first_row = blockIdx.x * block_rows;
  MatMulTarget target = p.targets[0];
  RW_UNROLL
  for (int i = 1; i < kMaxFusedTargets; ++i) {
    if (first_row < target.rows) break;
    first_row -= RoundUp(target.rows, block_rows);
    target = p.targets[i];
  }
  return target;
}

// Stores what this lane's register i of a token tile stands for.
RW_DEVICE void FinishRegister(const MatMulParams& p, const MatMulTarget& target, int first_row,
                              int token_tile, int i, float sum) {
  const int row = first_row + Lane() / 4 + 8 * (i / 2);
  const int token = token_tile * kTileTokens + 2 * (Lane() % 4) + i % 2;
  if (row < target.rows && token < p.tokens) Finish(target, token, row, sum);
}

template <int kTiles>
struct SegmentSums {
  float sums[kMostSegments][kTiles * 4][kWarp];
};

// For few tokens, where memory sets the pace. A block takes one row tile, and a warp one segment.
// Unless it is told how many blocks to fit, ptxas spills to fit one more.
template <typename Weights, int kTiles>
__global__ void __launch_bounds__(kMatMulThreads, kTiles <= Weights::kTilesForTwoBlocks ? 2 : 1)
    NarrowMatMulKernel(MatMulParams p) {
  int first_row = 0;
  MatMulTarget target = FindTarget(p, kTileRows, first_row);
  if (kTiles == 1 && !p.experts.Select(blockIdx.y, target)) return;
  const auto* tiles = reinterpret_cast<const typename Weights::Tile*>(target.weights) +
                      int64_t{first_row / kTileRows} * p.chunks();
  const int first_tile = blockIdx.y * kTiles;
  const int live_tiles = kTiles == 1 ? 1 : p.token_tiles() - first_tile;

  float sums[kTiles][4] = {};
  const int length = SegmentChunks(p.chunks());
  const int end = Min((Warp() + 1) * length, p.chunks());
  for (int chunk = Warp() * length; chunk < end; ++chunk) {
    Weights(tiles[chunk]).AddTo(p.TileAt<Weights>(chunk, first_tile), live_tiles, sums);
  }

  auto& shared = Shared<SegmentSums<kTiles>>();
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) shared.sums[Warp()][i][Lane()] = sums[i / 4][i % 4];
  __syncthreads();
  // Found again, since the loop has no registers to keep it in.
  target = FindTarget(p, kTileRows, first_row);
  if (kTiles == 1) p.experts.Select(blockIdx.y, target);
  for (int i = Warp(); i < kTiles * 4; i += kMostSegments) {
    float total = 0;
    for (int s = 0; s * length < p.chunks(); ++s) total += shared.sums[s][i][Lane()];
    FinishRegister(p, target, first_row, first_tile + i / 4, i % 4, total);
  }
}

template <typename Weights, int kTiles>
struct ActivationStages {
  typename Weights::Activations stages[2][kTiles];
};

template <typename Activations>
RW_DEVICE void StartCopy(const Activations* from, int live_tiles, Activations* to) {
  constexpr int kPieces = sizeof(Activations) / sizeof(Words4);
  for (int i = Thread(); i < live_tiles * kPieces; i += kMatMulThreads) {
    StartCopy16(reinterpret_cast<Words4*>(to) + i, reinterpret_cast<const Words4*>(from) + i);
  }
}

// For many tokens. The warps share the activations, whose next chunk is copied in meanwhile.
// With every register to fill, ptxas starts too many loads early, and spills.
template <typename Weights, int kTiles>
__global__ void RW_MOST_REGISTERS(248) WideMatMulKernel(MatMulParams p) {
  int first_row = 0;
  const MatMulTarget target = FindTarget(p, kWideRows, first_row);
  first_row += Warp() * kTileRows;
  const int chunks = p.chunks();
  // A warp past the last row still helps to copy, and repeats the last tile to no effect.
  const int row_tile = Min(first_row, target.rows - 1) / kTileRows;
  const auto* tiles =
      reinterpret_cast<const typename Weights::Tile*>(target.weights) + int64_t{row_tile} * chunks;
  const int first_tile = blockIdx.y * kTiles;
  const int live_tiles = Min(p.token_tiles() - first_tile, kTiles);
  auto& shared = Shared<ActivationStages<Weights, kTiles>>();

  StartCopy(p.TileAt<Weights>(0, first_tile), live_tiles, shared.stages[0]);
  float totals[kTiles][4] = {};
  for (int chunk = 0; chunk < chunks;) {
    float sums[kTiles][4] = {};
    for (const int end = Min(chunk + SegmentChunks(chunks), chunks); chunk < end; ++chunk) {
      const Weights weights(tiles[chunk]);
      WaitForCopies();
      // This chunk has arrived for all, and all are done with the other stage.
      __syncthreads();
      if (chunk + 1 < chunks) {
        StartCopy(p.TileAt<Weights>(chunk + 1, first_tile), live_tiles,
                  shared.stages[(chunk + 1) % 2]);
      }
      weights.AddTo(shared.stages[chunk % 2], live_tiles, sums);
    }
    RW_UNROLL
    for (int i = 0; i < kTiles * 4; ++i) totals[i / 4][i % 4] += sums[i / 4][i % 4];
  }
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) {
    FinishRegister(p, target, first_row, first_tile + i / 4, i % 4, totals[i / 4][i % 4]);
  }
}

// A kernel, and what one of its blocks takes.
struct Variant {
  void (*kernel)(MatMulParams) = nullptr;
  int rows = 0;
  int tokens = 0;
  size_t shared_bytes = 0;

  KernelLaunch Launch(DType type, const Product& product, const void* input) const {
    MatMulParams params = {{}, input, product.x.count, product.x.width, product.experts};
    Grid grid = {0, DivideUp(product.x.count, tokens)};
    int all_rows = 0;
    for (size_t i = 0; i < product.targets.size(); ++i) {
      params.targets[i] = product.targets[i];
      all_rows += params.targets[i].rows;
      grid.x += DivideUp(params.targets[i].rows, rows);
    }
    return {product.experts.Label(type, product.x, all_rows),
            kernel,
            grid,
            kMatMulThreads,
            params,
            shared_bytes};
  }
};

template <typename Weights, int kTiles>
Variant Narrow() {
  return {NarrowMatMulKernel<Weights, kTiles>, kTileRows, kTiles * kTileTokens,
          sizeof(SegmentSums<kTiles>)};
}

template <typename Weights, int kTiles>
Variant Wide() {
  return {WideMatMulKernel<Weights, kTiles>, kWideRows, kTiles * kTileTokens,
          sizeof(ActivationStages<Weights, kTiles>)};
}

// The token tiles that share their weights. Each tile of experts has its own.
inline int SharingTiles(const Product& product) {
  if (product.experts.of_tile != nullptr) return 1;
  return std::max(DivideUp(product.x.count, kTileTokens), 1);
}

// A block's tiles, if they are shared evenly among the fewest blocks.
inline int EvenShare(int tiles, int most) { return DivideUp(tiles, DivideUp(tiles, most)); }

// For at most two blocks' tiles, so that it reads at most one tile too many.
template <typename Weights>
Variant NarrowFor(int tiles) {
  const Variant variants[] = {Narrow<Weights, 1>(), Narrow<Weights, 2>(), Narrow<Weights, 3>(),
                              Narrow<Weights, kNarrowTiles>()};
  return variants[EvenShare(tiles, kNarrowTiles) - 1];
}

}  // namespace ropewalk::kernels::cuda::model
