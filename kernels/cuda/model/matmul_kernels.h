// The kernels of products on tensor cores, for any kind of weights.
//
// The segments of columns go to different warps or to different blocks, or one warp takes them in
// turn; the bits are the same.
//
// A kind of Weights is a lane's part of one Weights::Tile. Its AddTo(activations, live tiles, sums)
// adds that chunk to each token tile, of which only the first are live and will be stored.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/cuda/model/epilogue.h"
#include "kernels/cuda/model/prepare.h"

namespace ropewalk::kernels::cuda::model {

inline constexpr int kMatMulThreads = kMostSegments * kWarp;
// The wide kernel's block takes a row tile for each warp.
inline constexpr int kWideRows = kMatMulThreads / kWarp * kTileRows;
// The most token tiles of a narrow block.
inline constexpr int kNarrowTiles = 4;

struct MatMulParams {
  const void* input;
  int tokens;
  int columns;
  TileExperts experts;
  Meeting meeting;
  GateJoin join;
  int first_kinds_blocks;
  MatMulTarget targets[kMaxFusedTargets];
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

// Of the blocks that make a chunk of a gate and of what it gates, the last one joins the two.
RW_DEVICE void JoinGate(const MatMulParams& p, int first_row, int block_rows, int block_tokens) {
  if (!p.join.wanted) return;
  const Rows gate = {p.targets[0].out, p.tokens, p.targets[0].rows};
  const Rows up = {p.targets[1].out, p.tokens, gate.width};
  const int chunk = first_row / kChunkColumns;
  const int rows = Min(gate.width - chunk * kChunkColumns, int{kChunkColumns});
  uint32_t& counter = p.meeting.counters[blockIdx.y * DivideUp(gate.width, kChunkColumns) + chunk];
  if (!ArrivesLast(counter, 2 * DivideUp(rows, block_rows))) return;
  const int first_token = blockIdx.y * block_tokens;
  RW_KEEP_LOOP
  for (int token = first_token + Warp(); token < Min(first_token + block_tokens, p.tokens);
       token += kMatMulThreads / kWarp) {
    InputChunk gates(gate, token, chunk, [&](int i) { return LoadFresh(gate[token] + i); });
    InputChunk ups(up, token, chunk, [&](int i) { return LoadFresh(up[token] + i); });
    ups.Combine(gates, [&](float value, float by) { return Gated(p.join.gating, by, value); });
    ups.Store();
    ups.Prepare(p.join.into);
  }
}

// A warp's own loads of a chunk are too few to keep the memory busy.
template <typename Tile>
RW_DEVICE void Prefetch(const Tile& tile) {
  constexpr int kLine = 128;
  RW_UNROLL
  for (int first = 0; first < int{sizeof(Tile)}; first += kWarp * kLine) {
    PrefetchLine(reinterpret_cast<const std::byte*>(&tile) +
                 Min(first + Lane() * kLine, int{sizeof(Tile)} - 1));
  }
}

template <int kTiles>
struct SegmentSums {
  float sums[kMostSegments][kTiles * 4][kWarp];
};

// Calls body with a null pointer to this block's kind of weights.
template <typename First, typename Second, typename Body>
RW_DEVICE void WithKind(const MatMulParams& p, const Body& body) {
  if constexpr (!std::is_same_v<First, Second>) {
    if (static_cast<int>(blockIdx.x) >= p.first_kinds_blocks) {
      return body(static_cast<Second*>(nullptr));
    }
  }
  body(static_cast<First*>(nullptr));
}

// For few tokens, where memory sets the pace. A block takes one row tile, and a warp one segment.
// Unless it is told how many blocks to fit, ptxas spills to fit one more.
template <typename First, typename Second, int kTiles>
__global__ void __launch_bounds__(kMatMulThreads, kTiles <= First::kTilesForTwoBlocks ? 2 : 1)
    NarrowMatMulKernel(MatMulParams p) {
  int first_row = 0;
  MatMulTarget target = FindTarget(p, kTileRows, first_row);
  const int first_tile = blockIdx.y * kTiles;
  if (kTiles <= kMostExpertTiles && !p.experts.Select(first_tile, target)) return;
  const int live_tiles = kTiles == 1 ? 1 : p.token_tiles() - first_tile;

  float sums[kTiles][4] = {};
  const int length = SegmentChunks(p.chunks());
  const int end = Min((Warp() + 1) * length, p.chunks());
  WithKind<First, Second>(p, [&]<typename Weights>(Weights*) {
    const auto* tiles = reinterpret_cast<const typename Weights::Tile*>(target.weights) +
                        int64_t{first_row / kTileRows} * p.chunks();
    for (int chunk = Warp() * length; chunk < end; ++chunk) {
      const Weights weights(tiles[chunk]);
      Prefetch(tiles[Min(chunk + 1, end - 1)]);
      weights.AddTo(p.TileAt<Weights>(chunk, first_tile), live_tiles, sums);
    }
  });

  auto& shared = Shared<SegmentSums<kTiles>>();
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) shared.sums[Warp()][i][Lane()] = sums[i / 4][i % 4];
  __syncthreads();
  // Found again, since the loop has no registers to keep it in.
  target = FindTarget(p, kTileRows, first_row);
  if (kTiles <= kMostExpertTiles) p.experts.Select(first_tile, target);
  for (int i = Warp(); i < kTiles * 4; i += kMostSegments) {
    float total = 0;
    for (int s = 0; s * length < p.chunks(); ++s) total += shared.sums[s][i][Lane()];
    FinishRegister(p, target, first_row, first_tile + i / 4, i % 4, total);
  }
  JoinGate(p, first_row, kTileRows, kTiles * kTileTokens);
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

// Where each segment has a block of its own, gives the last of them the sums of all.
template <int kTiles>
RW_DEVICE bool GatherSegments(const Meeting& meeting, float (&totals)[kTiles][4]) {
  constexpr int kBlockFloats = kTiles * 4 * kMatMulThreads;
  const int place = blockIdx.y * gridDim.x + blockIdx.x;
  const int segments = gridDim.z;
  float* sums = meeting.floats + int64_t{place} * segments * kBlockFloats + Thread();
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) {
    sums[blockIdx.z * kBlockFloats + i * kMatMulThreads] = totals[i / 4][i % 4];
    totals[i / 4][i % 4] = 0;
  }
  if (!ArrivesLast(meeting.counters[place], segments)) return false;
  for (int s = 0; s < segments; ++s, sums += kBlockFloats) {
    RW_UNROLL
    for (int i = 0; i < kTiles * 4; ++i)
      totals[i / 4][i % 4] += LoadFresh(sums + i * kMatMulThreads);
  }
  return true;
}

// For many tokens. The warps share the activations, whose next chunk is copied in meanwhile.
// With every register to fill, ptxas starts too many loads early, and spills.
template <typename First, typename Second, int kTiles>
__global__ void RW_MOST_REGISTERS(248) WideMatMulKernel(MatMulParams p) {
  int first_row = 0;
  MatMulTarget target = FindTarget(p, kWideRows, first_row);
  const int chunks = p.chunks();
  // A warp past the last row still helps to copy, and repeats the last tile to no effect.
  const int row_tile = Min(first_row + Warp() * kTileRows, target.rows - 1) / kTileRows;
  const int first_tile = blockIdx.y * kTiles;
  const int live_tiles = Min(p.token_tiles() - first_tile, kTiles);
  const int begin = blockIdx.z * SegmentChunks(chunks);
  const int last = (gridDim.z == 1 ? chunks : Min(begin + SegmentChunks(chunks), chunks)) - 1;

  float totals[kTiles][4] = {};
  WithKind<First, Second>(p, [&]<typename Weights>(Weights*) {
    const auto* tiles = reinterpret_cast<const typename Weights::Tile*>(target.weights) +
                        int64_t{row_tile} * chunks;
    auto& shared = Shared<ActivationStages<Weights, kTiles>>();
    StartCopy(p.TileAt<Weights>(begin, first_tile), live_tiles, shared.stages[begin % 2]);
    for (int chunk = begin; chunk <= last;) {
      float sums[kTiles][4] = {};
      for (const int end = Min(chunk + SegmentChunks(chunks), chunks); chunk < end; ++chunk) {
        const Weights weights(tiles[chunk]);
        Prefetch(tiles[Min(chunk + 1, last)]);
        WaitForCopies();
        // This chunk has arrived for all, and all are done with the other stage.
        __syncthreads();
        if (chunk < last) {
          StartCopy(p.TileAt<Weights>(chunk + 1, first_tile), live_tiles,
                    shared.stages[(chunk + 1) % 2]);
        }
        weights.AddTo(shared.stages[chunk % 2], live_tiles, sums);
      }
      RW_UNROLL
      for (int i = 0; i < kTiles * 4; ++i) totals[i / 4][i % 4] += sums[i / 4][i % 4];
    }
  });
  if (gridDim.z > 1 && !GatherSegments(p.meeting, totals)) return;
  target = FindTarget(p, kWideRows, first_row);
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) {
    FinishRegister(p, target, first_row + Warp() * kTileRows, first_tile + i / 4, i % 4,
                   totals[i / 4][i % 4]);
  }
  JoinGate(p, first_row, kWideRows, kTiles * kTileTokens);
}

// A kernel, and what one of its blocks takes.
struct Variant {
  void (*kernel)(MatMulParams) = nullptr;
  int rows = 0;
  int tokens = 0;
  size_t shared_bytes = 0;

  KernelLaunch Launch(DType type, const Product& product, const void* input) const {
    MatMulParams params = {
        input, product.x.count, product.x.width, product.experts, product.meeting, product.join, 0,
        {}};
    Grid grid = {0, DivideUp(product.x.count, tokens)};
    int all_rows = 0;
    for (size_t i = 0; i < product.targets.size(); ++i) {
      params.first_kinds_blocks = grid.x;
      params.targets[i] = product.targets[i];
      all_rows += params.targets[i].rows;
      grid.x += DivideUp(params.targets[i].rows, rows);
    }
    const int chunks = DivideUp(product.x.width, kChunkColumns);
    const int segments = DivideUp(chunks, SegmentChunks(chunks));
    const int64_t places = int64_t{grid.x} * grid.y;
    if (Splits(product.tiling) && rows == kWideRows && !product.join.wanted &&
        product.meeting.Holds(places, places * segments * rows * tokens)) {
      grid.z = segments;
    }
    return {product.experts.Label(type, product.x, all_rows),
            kernel,
            grid,
            kMatMulThreads,
            params,
            shared_bytes};
  }
};

// The kernels for one kind of weights, or for a last target of a second kind.
template <typename First, typename Second = First>
struct Variants {
  template <int kTiles>
  static Variant Narrow() {
    return {NarrowMatMulKernel<First, Second, kTiles>, kTileRows, kTiles * kTileTokens,
            sizeof(SegmentSums<kTiles>)};
  }

  template <int kTiles>
  static Variant Wide() {
    return {WideMatMulKernel<First, Second, kTiles>, kWideRows, kTiles * kTileTokens,
            sizeof(ActivationStages<First, kTiles>)};
  }
};

// The token tiles that share their weights.
inline int SharingTiles(const Product& product) {
  if (product.experts.of_tile != nullptr) return product.experts.tiles_in_a_row;
  return std::max(DivideUp(product.x.count, kTileTokens), 1);
}

// A block's tiles, if they are shared evenly among the fewest blocks.
inline int EvenShare(int tiles, int most) { return DivideUp(tiles, DivideUp(tiles, most)); }

// It takes at most two blocks' tiles, so that it reads at most one tile too many.
inline bool GoesNarrow(const Product& product) {
  return product.tiling == Tiling::kUsual && SharingTiles(product) <= 2 * kNarrowTiles;
}

template <typename Kernels>
Variant NarrowFor(int tiles) {
  const Variant variants[] = {Kernels::template Narrow<1>(), Kernels::template Narrow<2>(),
                              Kernels::template Narrow<3>(),
                              Kernels::template Narrow<kNarrowTiles>()};
  return variants[EvenShare(tiles, kNarrowTiles) - 1];
}

}  // namespace ropewalk::kernels::cuda::model
