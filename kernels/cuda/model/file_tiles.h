// Tiles of the weight types of under four bits, whose blocks stay as they are in the file. Each
// lane decodes the codes of its own fragments.
#pragma once

#include "kernels/cuda/model/tiles.h"
#include "kernels/quant/grids.h"

namespace ropewalk::kernels::cuda::model {

static __device__ const Grids kDeviceGrids = kExpanded;

template <typename Block>
struct FileTile {
  RW_DEVICE const Block& BlockAt(int row, int column) const {
    return blocks[row][column / Block::kSize];
  }
  RW_DEVICE uint32_t Codes(int row, int column) const {
    return FourValues(BlockAt(row, column), column % Block::kSize, kDeviceGrids);
  }
  RW_DEVICE float Scale(int row, int column) const {
    return BlockAt(row, column).Scale(column % Block::kSize / Block::kGroupSize);
  }
  RW_DEVICE float Min(int row, int column) const {
    return BlockAt(row, column).Min(column % Block::kSize / Block::kGroupSize);
  }

  Block blocks[kTileRows][kChunkColumns / Block::kSize];
};

}  // namespace ropewalk::kernels::cuda::model
