// 16-bit weights times activations, both as wide codes, on tensor cores.
#include "kernels/cuda/model/matmul_kernels.h"

namespace ropewalk::kernels::cuda::model {
namespace {

// The most of which two stages fit in 48 KiB of shared memory.
constexpr int kWideTiles = 5;

class RoundedWeights {
 public:
  using Tile = RoundedTile;
  using Activations = RoundedActivationTile;
  [[maybe_unused]] static constexpr int kTilesForTwoBlocks = 2;

  RW_DEVICE explicit RoundedWeights(const Tile& tile)
      : scales_{tile.scales[Lane() / 4], tile.scales[Lane() / 4 + 8]} {
    RW_UNROLL
    for (int step = 0; step < kChunkSteps; ++step) codes_[step] = Load16(&tile.codes[step][Lane()]);
  }

  // Tiles past the last token repeat it, so that no test comes between the mmas.
  template <int kTiles>
  RW_DEVICE void AddTo(const Activations* activations, int live_tiles,
                       float (&sums)[kTiles][4]) const {
    float dots[kTiles][4] = {};
    RW_UNROLL
    for (int step = 0; step < kChunkSteps; step += 2) {
      RW_UNROLL
      for (int t = 0; t < kTiles; ++t) {
        const Words4 codes = activations[Min(t, live_tiles - 1)].codes[step / 2][Lane()];
        MmaHalves(dots[t], codes_[step], codes.w[0], codes.w[1]);
        MmaHalves(dots[t], codes_[step + 1], codes.w[2], codes.w[3]);
      }
    }
    RW_UNROLL
    for (int t = 0; t < kTiles; ++t) {
      const float* token_scales = activations[Min(t, live_tiles - 1)].scales + 2 * (Lane() % 4);
      RW_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[t][i] = fmaf(dots[t][i] * scales_[i / 2], token_scales[i % 2], sums[t][i]);
      }
    }
  }

 private:
  Words4 codes_[kChunkSteps];
  float scales_[2];
};

}  // namespace

KernelLaunch MultiplyRounded(DType type, const Product& product) {
  using Kernels = Variants<RoundedWeights>;
  const Variant variant =
      GoesNarrow(product) ? NarrowFor<Kernels>(SharingTiles(product)) : Kernels::Wide<kWideTiles>();
  return variant.Launch(type, product,
                        product.prepared + RoundedTilesOffset(product.x.count, product.x.width));
}

}  // namespace ropewalk::kernels::cuda::model
