// Turns activations into int8 blocks of 32, or into wide codes, laid out as the tensor cores'
// fragments. The kernel that makes a product's input does it, which saves a launch.
#pragma once

#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {

// One token's chunk of a product's input, held by a warp. A lane has a value of each block.
class InputChunk {
 public:
  // Past the last column come zeros.
  template <typename ValueAt>
  RW_DEVICE InputChunk(Rows x, int token, int chunk, const ValueAt& value_at)
      : x_(x), token_(token), chunk_(chunk) {
    RW_UNROLL
    for (int i = 0; i < kChunkBlocks; ++i) {
      // With no branch between them, the loads are all in flight at once.
      const float value = value_at(Min(Column(i), x.width - 1));
      values_[i] = Column(i) < x.width ? value : 0;
    }
  }

  template <typename Function>
  RW_DEVICE void Combine(const InputChunk& other, const Function& function) {
    RW_UNROLL
    for (int i = 0; i < kChunkBlocks; ++i) {
      values_[i] = Column(i) < x_.width ? function(values_[i], other.values_[i]) : 0;
    }
  }

  RW_DEVICE void Store() const {
    RW_UNROLL
    for (int i = 0; i < kChunkBlocks; ++i) {
      if (Column(i) < x_.width) x_[token_][Column(i)] = values_[i];
    }
  }

  RW_DEVICE void Prepare(const Preparation& into) const {
    const int tile = chunk_ * DivideUp(x_.count, kTileTokens) + token_ / kTileTokens;
    if (into.forms.blocks) Quantize(reinterpret_cast<ActivationTile*>(into.memory)[tile]);
    if (into.forms.rounded) {
      std::byte* tiles = into.memory + RoundedTilesOffset(x_.count, x_.width);
      Round(reinterpret_cast<RoundedActivationTile*>(tiles)[tile]);
    }
  }

 private:
  RW_DEVICE int Column(int block) const { return chunk_ * kChunkColumns + 32 * block + Lane(); }

  RW_DEVICE void Quantize(ActivationTile& tile) const {
    const int slot = token_ % kTileTokens;
    RW_UNROLL
    for (int block = 0; block < kChunkBlocks; ++block) {
      // Compared as integers, so that a NaN wins and reaches the output through the scale.
      const uint32_t largest = WarpMax(__float_as_uint(values_[block]) & 0x7FFFFFFF);
      const auto [scale, inverse] = ScaleToFit(__uint_as_float(largest), kTopByteCode);
      const int code = __float2int_rn(NearestCode(values_[block], inverse));
      const auto sum = static_cast<float>(WarpSum(code));
      Words4& words = tile.codes[block / 2][4 * slot + Lane() / 4 % 4];
      reinterpret_cast<int8_t*>(&words.w[block % 2 * 2 + Lane() / 16])[Lane() % 4] =
          static_cast<int8_t>(code);
      if (Lane() < 2) {
        tile.scales[block][slot / 2].w[2 * Lane() + slot % 2] =
            __float_as_uint(Lane() == 0 ? scale : scale * sum);
      }
    }
  }

  RW_DEVICE void Round(RoundedActivationTile& tile) const {
    float squares = 0;
    RW_UNROLL
    for (const float value : values_) squares += value * value;
    const CodeScale scale = ScaleToLength(WarpReduce(squares, Plus()));
    const int slot = token_ % kTileTokens;
    // The last token fills the rest of its tile, since a tensor core must get only integers.
    const int end_slot = token_ + 1 == x_.count ? kTileTokens : slot + 1;
    if (Lane() == 0) tile.scales[slot] = scale.scale;
    RW_UNROLL
    for (int i = 0; i < kChunkBlocks; ++i) {
      const float code = NearestWideCode(values_[i], scale.inverse);
      const uint32_t pair = ToHalves(code, __shfl_xor_sync(kAllLanes, code, 1));
      RW_KEEP_LOOP
      for (int s = slot; s < end_slot && Lane() % 2 == 0; ++s) {
        tile.codes[i][4 * s + Lane() % 8 / 2].w[Lane() / 8] = pair;
      }
    }
  }

  Rows x_;
  int token_, chunk_;
  float values_[kChunkBlocks];
};

}  // namespace ropewalk::kernels::cuda::model
