// Quantized weights times int8 activations, on tensor cores.
#include "kernels/cuda/model/file_tiles.h"
#include "kernels/cuda/model/tiled_weights.h"

namespace ropewalk::kernels::cuda::model {
namespace {

// A type that stays as in the file is decoded a group at a time.
template <typename Block>
class CompactWeights {
 public:
  using Tile = FileTile<Block>;
  using Activations = ActivationTile;
  static constexpr int kTilesForTwoBlocks = kNarrowTiles;

  RW_DEVICE explicit CompactWeights(const Tile& tile) : tile_(tile) {}

  template <int kTiles>
  RW_DEVICE void AddTo(const ActivationTile* activations, int live_tiles,
                       float (&sums)[kTiles][4]) const {
    constexpr int kHalves = Block::kGroupSize / 16;
    const int rows[2] = {Lane() / 4, Lane() / 4 + 8};
    RW_KEEP_LOOP
    for (int half = 0; half < 2 * kChunkBlocks; half += kHalves) {
      const int column = 16 * half + 4 * (Lane() % 4);
      Words4 codes = {};
      RW_UNROLL
      for (int i = 0; i < 2 * kHalves; ++i)
        codes.w[i] = tile_.Codes(rows[i % 2], column + i / 2 * 16);
      const GroupScale scales[2] = {GroupScale(tile_.Scale(rows[0], column)),
                                    GroupScale(tile_.Scale(rows[1], column))};
      RW_UNROLL
      for (int t = 0; t < kTiles; ++t) {
        if (t >= live_tiles) break;
        const Words4 token_scales = activations[t].scales[half / 2][Lane() % 4];
        const uint32_t* b = &activations[t].codes[half / 4][Lane()].w[half % 4];
        int32_t dots[4];
        MultiplyGroup<2 / kHalves>(codes, 0, b[0], b[kHalves - 1], dots);
        RW_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[t][i] = scales[i / 2].AddTo(sums[t][i], dots[i], token_scales.w[i % 2]);
        }
        if constexpr (Block::kHasMin) {
          const Words4 ones = {{EachByte(1), EachByte(1), EachByte(1), EachByte(1)}};
          MultiplyGroup<2 / kHalves>(ones, 0, b[0], b[kHalves - 1], dots);
          RW_UNROLL
          for (int i = 0; i < 4; ++i) {
            const float values =
                (__uint_as_float(dots[i]) - kRounder) * __uint_as_float(token_scales.w[i % 2]);
            sums[t][i] = fmaf(tile_.Min(rows[i / 2], column), values, sums[t][i]);
          }
        }
      }
    }
  }

 private:
  const Tile& tile_;
};

template <typename Block>
Variant CompactVariant(const Product& product) {
  using Kernels = Variants<CompactWeights<Block>>;
  if (!GoesNarrow(product)) return Kernels::template Wide<kWideTiles>();
  const int tiles = SharingTiles(product);
  if (tiles == 1) return Kernels::template Narrow<1>();
  if (tiles == 2) return Kernels::template Narrow<2>();
  return Kernels::template Narrow<kNarrowTiles>();
}

}  // namespace

KernelLaunch MultiplyQuantized(DType type, const Product& product) {
  Variant variant;
  VisitQuantizedBlock(type, [&]<typename Block>(Block*) {
    if constexpr (TiledBlock<Block>) {
      variant = TiledVariant<Block>(product);
    } else {
      variant = CompactVariant<Block>(product);
    }
  });
  return variant.Launch(type, product, product.prepared);
}

}  // namespace ropewalk::kernels::cuda::model
