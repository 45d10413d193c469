#include "kernels/cuda/model/tiles.h"

#include <algorithm>

namespace ropewalk::kernels::cuda::model {
namespace {

template <typename Tile>
void PackTiles(const std::byte* rows, int row_count, int columns, Tile* tiles) {
  using Block = typename Tile::Block;
  const auto* block = reinterpret_cast<const Block*>(rows);
  for (int row = 0; row < row_count; ++row) {
    for (int first = 0; first < columns; first += Block::kSize, ++block) {
      Tile& tile = tiles[first / kChunkColumns];
      tile.scales.Put(*block, row, first % kChunkColumns / Block::kSize);
      uint32_t words[Block::kSize / 4];
      ReadCodes(*block, words);
      for (int i = 0; i < Block::kSize / 4; ++i) {
        const int column = first % kChunkColumns + 4 * i;
        tile.PutFragment(LaneOf(row, column), FragmentOf(row, column), words[i]);
      }
    }
  }
}

// A FileTile for each chunk of columns.
void PackFileTiles(DType type, const std::byte* rows, int row_count, int columns,
                   std::byte* packed) {
  const int64_t row_bytes = RowBytes(type, columns);
  const int64_t chunk_bytes = RowBytes(type, kChunkColumns);
  for (int row = 0; row < row_count; ++row) {
    for (int64_t first = 0; first < row_bytes; first += chunk_bytes) {
      std::memcpy(packed + first * kTileRows + row * chunk_bytes, rows + row * row_bytes + first,
                  std::min(chunk_bytes, row_bytes - first));
    }
  }
}

}  // namespace

int64_t RowTileBytes(DType type, int columns) {
  if (!IsQuantized(type)) return kTileRows * RowBytes(type, FloatStride(columns));
  return kTileRows * RowBytes(type, RoundUp(columns, kChunkColumns));
}

void PackRowTile(DType type, const std::byte* rows, int row_count, int columns, std::byte* packed) {
  VisitBlock(type, [&]<typename Block>(Block*) {
    if constexpr (FloatBlock<Block>) {
      for (int row = 0; row < row_count; ++row) {
        std::memcpy(packed + row * RowBytes(type, FloatStride(columns)),
                    rows + row * RowBytes(type, columns), RowBytes(type, columns));
      }
    } else if constexpr (CompactBlock<Block>) {
      PackFileTiles(type, rows, row_count, columns, packed);
    } else {
      static_assert(sizeof(TileFor<Block>) ==
                    kTileRows * kChunkColumns / Block::kSize * sizeof(Block));
      PackTiles(rows, row_count, columns, reinterpret_cast<TileFor<Block>*>(packed));
    }
  });
}

}  // namespace ropewalk::kernels::cuda::model
