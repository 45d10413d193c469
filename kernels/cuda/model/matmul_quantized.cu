// Quantized weights times int8 activations, on tensor cores.
//
// The columns are cut into at most kSegments runs of whole chunks, by the weight's shape alone.
// Each run is summed block by block from zero, and the runs are added in order. For few tokens the
// runs go to different warps, and for many one warp takes them in turn; the bits are the same.
#include <algorithm>

#include "kernels/cuda/model/epilogue.h"
#include "kernels/cuda/model/file_tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kSegments = 8;
constexpr int kThreads = kSegments * kWarp;
// The wide kernel's block takes a row tile for each warp.
constexpr int kWideRows = kThreads / kWarp * kTileRows;
// The most token tiles of a block.
constexpr int kWideTiles = 8;
constexpr int kNarrowTiles = 4;

struct Params {
  MatMulTarget targets[kMaxFusedTargets];
  const ActivationTile* activations;
  int tokens;
  int chunks;
  TileExperts experts;
  bool operator==(const Params&) const = default;

  RW_DEVICE int segment_chunks() const { return DivideUp(chunks, kSegments); }
  RW_DEVICE int token_tiles() const { return DivideUp(tokens, kTileTokens); }
  RW_DEVICE const ActivationTile* TileAt(int chunk, int token_tile) const {
    return activations + chunk * token_tiles() + token_tile;
  }
};

// The targets' rows lie end to end along the grid. Leaves `first_row` at this block's.
RW_DEVICE MatMulTarget FindTarget(const Params& p, int block_rows, int& first_row) {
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

// A lane's part of a tile: codes, and the scales of its two rows.
template <typename Tile>
struct LaneWeights {
  RW_DEVICE explicit LaneWeights(const Tile& tile)
      : codes(tile.LoadCodes(Lane())),
        rows{tile.scales.Load(Lane() / 4), tile.scales.Load(Lane() / 4 + 8)} {}

  typename Tile::LaneCodes codes;
  typename Tile::Scales::Row rows[2];
};

// One block of a lane's weights, unpacked once for all token tiles.
template <typename Tile>
class BlockWeights {
 public:
  RW_DEVICE BlockWeights(const LaneWeights<Tile>& weights, int block) {
    RW_UNROLL
    for (int i = 0; i < 4; ++i) codes_.w[i] = weights.codes.Fragment(4 * block + i);
    RW_UNROLL
    for (int r = 0; r < 2; ++r) {
      RW_UNROLL
      for (int g = 0; g < kGroups; ++g) scales_[g][r] = weights.rows[r].Scale(block * kGroups + g);
      if constexpr (Tile::Scales::kHasMin) mins_[r] = weights.rows[r].Min(block);
    }
  }

  RW_DEVICE void AddTo(uint32_t b0, uint32_t b1, const Words4& token_scales,
                       float (&sums)[4]) const {
    // An integer below 2^22 added to the bits of 1.5 * 2^23 is a float, with no slow conversion.
    constexpr int32_t kMagic = 0x4B400000;
    RW_UNROLL
    for (int g = 0; g < kGroups; ++g) {
      int32_t dots[4] = {kMagic, kMagic, kMagic, kMagic};
      if constexpr (kGroups == 1) {
        MmaBytes32(dots, codes_, b0, b1);
      } else {
        MmaBytes16(dots, codes_.w[2 * g], codes_.w[2 * g + 1], g == 0 ? b0 : b1);
      }
      RW_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float scale = scales_[g][i / 2] * __uint_as_float(token_scales.w[i % 2]);
        sums[i] = fmaf(__uint_as_float(dots[i]) - 0x1.8p23F, scale, sums[i]);
        if constexpr (Tile::Scales::kHasMin) {
          sums[i] = fmaf(mins_[i / 2], __uint_as_float(token_scales.w[2 + i % 2]), sums[i]);
        }
      }
    }
  }

 private:
  static constexpr int kGroups = 32 / Tile::Scales::kGroupSize;
  Words4 codes_;
  float scales_[kGroups][2];
  float mins_[2];
};

// Adds one chunk to each token tile. Tiles past the last token are worked too, on whatever lies
// there: a test between them would put each mma behind its own loads.
template <typename Tile, int kTiles>
RW_DEVICE void AddChunk(const LaneWeights<Tile>& weights, const ActivationTile* activations,
                        float (&sums)[kTiles][4]) {
  RW_UNROLL
  for (int block = 0; block < kChunkBlocks; block += 2) {
    const BlockWeights<Tile> first(weights, block);
    const BlockWeights<Tile> second(weights, block + 1);
    RW_UNROLL
    for (int t = 0; t < kTiles; ++t) {
      const ActivationTile& tile = activations[t];
      const Words4 codes = tile.codes[block / 2][Lane()];
      const Words4 first_scales = tile.scales[block][Lane() % 4];
      const Words4 second_scales = tile.scales[block + 1][Lane() % 4];
      first.AddTo(codes.w[0], codes.w[1], first_scales, sums[t]);
      second.AddTo(codes.w[2], codes.w[3], second_scales, sums[t]);
    }
  }
}

template <typename Tile, int kTiles>
RW_DEVICE void AddChunk(const Tile& tile, const ActivationTile* activations, int /*live_tiles*/,
                        float (&sums)[kTiles][4]) {
  AddChunk(LaneWeights<Tile>(tile), activations, sums);
}

// The same for a compact type, 16 columns at a time, and for the first `live_tiles` alone.
template <typename Block, int kTiles>
RW_DEVICE void AddChunk(const FileTile<Block>& weights, const ActivationTile* activations,
                        int live_tiles, float (&sums)[kTiles][4]) {
  const int rows[2] = {Lane() / 4, Lane() / 4 + 8};
  RW_KEEP_LOOP
  for (int half = 0; half < 2 * kChunkBlocks; ++half) {
    const int column = 16 * half + 4 * (Lane() % 4);
    const uint32_t codes[2] = {weights.Codes(rows[0], column), weights.Codes(rows[1], column)};
    const float scales[2] = {weights.Scale(rows[0], column), weights.Scale(rows[1], column)};
    RW_UNROLL
    for (int t = 0; t < kTiles; ++t) {
      if (t >= live_tiles) break;
      const ActivationTile& tile = activations[t];
      const Words4 token_scales = tile.scales[half / 2][Lane() % 4];
      const auto add = [&](uint32_t a0, uint32_t a1, float first_scale, float second_scale) {
        int32_t dots[4] = {};
        MmaBytes16(dots, a0, a1, tile.codes[half / 4][Lane()].w[half % 4]);
        RW_UNROLL
        for (int i = 0; i < 4; ++i) {
          const float scale =
              (i < 2 ? first_scale : second_scale) * __uint_as_float(token_scales.w[i % 2]);
          sums[t][i] = fmaf(static_cast<float>(dots[i]), scale, sums[t][i]);
        }
      };
      add(codes[0], codes[1], scales[0], scales[1]);
      if constexpr (Block::kHasMin) {
        add(EachByte(1), EachByte(1), weights.Min(rows[0], column), weights.Min(rows[1], column));
      }
    }
  }
}

// Stores what this lane's register i of a token tile stands for.
RW_DEVICE void FinishRegister(const Params& p, const MatMulTarget& target, int first_row,
                              int token_tile, int i, float sum) {
  const int row = first_row + Lane() / 4 + 8 * (i / 2);
  const int token = token_tile * kTileTokens + 2 * (Lane() % 4) + i % 2;
  if (row < target.rows && token < p.tokens) Finish(target, token, row, sum);
}

template <int kTiles>
struct SegmentSums {
  float sums[kSegments][kTiles * 4][kWarp];
};

// For few tokens, where memory sets the pace. A block takes one row tile, and a warp one segment.
template <typename Tile, int kTiles>
RW_DEVICE void MultiplyNarrow(const Params& p) {
  int first_row = 0;
  MatMulTarget target = FindTarget(p, kTileRows, first_row);
  if (kTiles == 1 && !p.experts.Select(blockIdx.y, target)) return;
  const Tile* tiles =
      reinterpret_cast<const Tile*>(target.weights) + int64_t{first_row / kTileRows} * p.chunks;
  const int first_tile = blockIdx.y * kTiles;
  const int live_tiles = kTiles == 1 ? 1 : p.token_tiles() - first_tile;

  float sums[kTiles][4] = {};
  const int end = Min((Warp() + 1) * p.segment_chunks(), p.chunks);
  for (int chunk = Warp() * p.segment_chunks(); chunk < end; ++chunk) {
    AddChunk(tiles[chunk], p.TileAt(chunk, first_tile), live_tiles, sums);
  }

  auto& shared = Shared<SegmentSums<kTiles>>();
  RW_UNROLL
  for (int i = 0; i < kTiles * 4; ++i) shared.sums[Warp()][i][Lane()] = sums[i / 4][i % 4];
  __syncthreads();
  // Found again, since the loop has no registers to keep it in.
  target = FindTarget(p, kTileRows, first_row);
  if (kTiles == 1) p.experts.Select(blockIdx.y, target);
  for (int i = Warp(); i < kTiles * 4; i += kSegments) {
    float total = 0;
    for (int s = 0; s * p.segment_chunks() < p.chunks; ++s) total += shared.sums[s][i][Lane()];
    FinishRegister(p, target, first_row, first_tile + i / 4, i % 4, total);
  }
}

// Unless it is told how many blocks to fit, ptxas spills to fit one more. Four tiles' loads in
// flight leave no room for a second, nor do three of Q5_1 on sm_120.
template <typename Tile>
constexpr int kTilesForTwoBlocks = std::is_same_v<typename Tile::Block, BlockQ5_1> ? 2 : 3;

template <typename Tile, int kTiles>
__global__ void __launch_bounds__(kThreads, kTiles <= kTilesForTwoBlocks<Tile> ? 2 : 1)
    NarrowMatMulKernel(Params p) {
  MultiplyNarrow<Tile, kTiles>(p);
}

// The compact types have no wide kernel.
template <typename Block, int kTiles>
__global__ void __launch_bounds__(kThreads, 2) CompactMatMulKernel(Params p) {
  MultiplyNarrow<FileTile<Block>, kTiles>(p);
}

template <int kTiles>
struct ActivationStages {
  ActivationTile stages[2][kTiles];
};

RW_DEVICE void StartCopy(const ActivationTile* from, int live_tiles, ActivationTile* to) {
  constexpr int kPieces = sizeof(ActivationTile) / sizeof(Words4);
  for (int i = Thread(); i < live_tiles * kPieces; i += kThreads) {
    StartCopy16(reinterpret_cast<Words4*>(to) + i, reinterpret_cast<const Words4*>(from) + i);
  }
}

// For many tokens. The warps share the activations, whose next chunk is copied in meanwhile.
template <typename Tile, int kTiles>
__global__ void __launch_bounds__(kThreads, 1) WideMatMulKernel(Params p) {
  int first_row = 0;
  const MatMulTarget target = FindTarget(p, kWideRows, first_row);
  first_row += Warp() * kTileRows;
  // A warp past the last row still helps to copy, and repeats the last tile to no effect.
  const int row_tile = Min(first_row, target.rows - 1) / kTileRows;
  const Tile* tiles = reinterpret_cast<const Tile*>(target.weights) + int64_t{row_tile} * p.chunks;
  const int first_tile = blockIdx.y * kTiles;
  const int live_tiles = Min(p.token_tiles() - first_tile, kTiles);
  auto& shared = Shared<ActivationStages<kTiles>>();

  StartCopy(p.TileAt(0, first_tile), live_tiles, shared.stages[0]);
  float totals[kTiles][4] = {};
  for (int chunk = 0; chunk < p.chunks;) {
    float sums[kTiles][4] = {};
    for (const int end = Min(chunk + p.segment_chunks(), p.chunks); chunk < end; ++chunk) {
      const LaneWeights<Tile> weights(tiles[chunk]);
      WaitForCopies();
      // This chunk has arrived for all, and all are done with the other stage.
      __syncthreads();
      if (chunk + 1 < p.chunks) {
        StartCopy(p.TileAt(chunk + 1, first_tile), live_tiles, shared.stages[(chunk + 1) % 2]);
      }
      AddChunk(weights, shared.stages[chunk % 2], sums);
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
  void (*kernel)(Params) = nullptr;
  int rows = 0;
  int token_tiles = 0;
  size_t shared_bytes = 0;
};

template <typename Tile, int kTiles>
Variant Narrow() {
  return {NarrowMatMulKernel<Tile, kTiles>, kTileRows, kTiles, sizeof(SegmentSums<kTiles>)};
}

template <typename Tile, int kTiles>
Variant Wide() {
  return {WideMatMulKernel<Tile, kTiles>, kWideRows, kTiles, sizeof(ActivationStages<kTiles>)};
}

template <typename Block, int kTiles>
Variant Compact() {
  return {CompactMatMulKernel<Block, kTiles>, kTileRows, kTiles, sizeof(SegmentSums<kTiles>)};
}

// The tiles are shared evenly among the fewest blocks. So the narrow kernel reads at most one tile
// too many, for which QuantizedBytes leaves room.
Variant ChooseVariant(DType type, int token_tiles) {
  const auto share = [&](int most) {
    return token_tiles <= most ? token_tiles : DivideUp(token_tiles, DivideUp(token_tiles, most));
  };
  Variant variant;
  VisitQuantizedBlock(type, [&]<typename Block>(Block*) {
    if constexpr (CompactBlock<Block>) {
      variant = token_tiles == 1 ? Compact<Block, 1>() : Compact<Block, kNarrowTiles>();
    } else {
      using Tile = TileFor<Block>;
      const Variant narrow[] = {Narrow<Tile, 1>(), Narrow<Tile, 2>(), Narrow<Tile, 3>(),
                                Narrow<Tile, kNarrowTiles>()};
      variant = token_tiles <= 2 * kNarrowTiles ? narrow[share(kNarrowTiles) - 1]
                : share(kWideTiles) <= 6        ? Wide<Tile, 6>()
                                                : Wide<Tile, kWideTiles>();
    }
  });
  return variant;
}

}  // namespace

KernelLaunch MultiplyQuantized(DType type, Rows x, const std::byte* quantized,
                               std::span<const MatMulTarget> targets, TileExperts experts) {
  const int token_tiles = DivideUp(x.count, kTileTokens);
  // Each tile of experts has weights of its own.
  const Variant variant =
      ChooseVariant(type, experts.of_tile != nullptr ? 1 : std::max(token_tiles, 1));
  Params params = {{},
                   reinterpret_cast<const ActivationTile*>(quantized),
                   x.count,
                   DivideUp(x.width, kChunkColumns),
                   experts};
  Grid grid = {0, DivideUp(token_tiles, variant.token_tiles)};
  int rows = 0;
  for (size_t i = 0; i < targets.size(); ++i) {
    rows += targets[i].rows;
    params.targets[i] = targets[i];
    grid.x += DivideUp(targets[i].rows, variant.rows);
  }
  return {experts.Label(type, x, rows), variant.kernel, grid, kThreads, params,
          variant.shared_bytes};
}

}  // namespace ropewalk::kernels::cuda::model
