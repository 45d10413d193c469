// Quantized weights times int8 activations, for the types that are held as fragments.
#pragma once

#include "kernels/cuda/model/matmul_kernels.h"

namespace ropewalk::kernels::cuda::model {

inline constexpr int kWideTiles = 8;

// The scale of a row's group of codes.
class GroupScale {
 public:
  GroupScale() = default;
  // A scale has so few bits that the product is exact.
  RW_DEVICE explicit GroupScale(float scale) : scale_(scale), offset_(scale * -kRounder) {}

  // Adds a dot product that started from kRounderBits.
  RW_DEVICE float AddTo(float sum, int32_t dot, uint32_t token_scale) const {
    return fmaf(fmaf(__uint_as_float(dot), scale_, offset_), __uint_as_float(token_scale), sum);
  }

 private:
  float scale_, offset_;
};

// The dot products of group g of a block's kGroups.
template <int kGroups>
RW_DEVICE void MultiplyGroup(const Words4& codes, int g, uint32_t b0, uint32_t b1,
                             int32_t (&dots)[4]) {
  RW_UNROLL
  for (int32_t& dot : dots) dot = kRounderBits;
  if constexpr (kGroups == 1) {
    MmaBytes32(dots, codes, b0, b1);
  } else {
    MmaBytes16(dots, codes.w[2 * g], codes.w[2 * g + 1], g == 0 ? b0 : b1);
  }
}

template <typename TileType>
class TiledWeights {
 public:
  using Tile = TileType;
  using Activations = ActivationTile;
  // Four tiles' loads in flight leave no room for a second block, nor do three of Q4_1 or of a
  // five-bit type on sm_100 or sm_120.
  static constexpr int kTilesForTwoBlocks =
      Tile::kBits == 5 || (Tile::Block::kSize == 32 && Tile::Scales::kHasMin) ? 2 : 3;

  RW_DEVICE explicit TiledWeights(const Tile& tile)
      : codes_(tile.LoadCodes(Lane())),
        rows_{tile.scales.Load(Lane() / 4), tile.scales.Load(Lane() / 4 + 8)} {}

  // Tiles past the last token are worked too, on whatever lies there: a test between them would put
  // each mma behind its own loads.
  template <int kTiles>
  RW_DEVICE void AddTo(const ActivationTile* activations, int /*live_tiles*/,
                       float (&sums)[kTiles][4]) const {
    RW_UNROLL
    for (int block = 0; block < kChunkBlocks; block += 2) {
      const Unpacked first(*this, block);
      const Unpacked second(*this, block + 1);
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

 private:
  // One block, unpacked once for all token tiles.
  struct Unpacked {
    static constexpr int kGroups = 32 / Tile::Scales::kGroupSize;

    RW_DEVICE Unpacked(const TiledWeights& weights, int block) {
      RW_UNROLL
      for (int i = 0; i < 4; ++i) codes.w[i] = weights.codes_.Fragment(4 * block + i);
      RW_UNROLL
      for (int r = 0; r < 2; ++r) {
        RW_UNROLL
        for (int g = 0; g < kGroups; ++g) {
          scales[g][r] = GroupScale(weights.rows_[r].Scale(block * kGroups + g));
        }
        if constexpr (Tile::Scales::kHasMin) mins[r] = weights.rows_[r].Min(block);
      }
    }

    RW_DEVICE void AddTo(uint32_t b0, uint32_t b1, const Words4& token_scales,
                         float (&sums)[4]) const {
      RW_UNROLL
      for (int g = 0; g < kGroups; ++g) {
        int32_t dots[4];
        MultiplyGroup<kGroups>(codes, g, b0, b1, dots);
        RW_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[i] = scales[g][i / 2].AddTo(sums[i], dots[i], token_scales.w[i % 2]);
          if constexpr (Tile::Scales::kHasMin) {
            sums[i] = fmaf(mins[i / 2], __uint_as_float(token_scales.w[2 + i % 2]), sums[i]);
          }
        }
      }
    }

    Words4 codes;
    GroupScale scales[kGroups][2];
    float mins[2];
  };

  typename Tile::LaneCodes codes_;
  typename Tile::Scales::Row rows_[2];
};

template <typename FirstBlock, typename SecondBlock = FirstBlock>
Variant TiledVariant(const Product& product) {
  using Kernels = Variants<TiledWeights<TileFor<FirstBlock>>, TiledWeights<TileFor<SecondBlock>>>;
  const int tiles = SharingTiles(product);
  if (GoesNarrow(product)) return NarrowFor<Kernels>(tiles);
  const int share = EvenShare(tiles, IsHalved(product.tiling) ? kWideTiles / 2 : kWideTiles);
  if (share <= 4) return Kernels::template Wide<4>();
  if (share <= 6) return Kernels::template Wide<6>();
  return Kernels::template Wide<kWideTiles>();
}

}  // namespace ropewalk::kernels::cuda::model
