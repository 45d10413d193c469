#include "kernels/cuda/tiles.h"

#include <algorithm>

#include "kernels/compact_blocks.h"

namespace ropewalk::cuda {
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

}  // namespace

int64_t RowTileBytes(DType type, int columns) {
  if (!IsQuantized(type)) return kTileRows * RowBytes(type, FloatStride(columns));
  return kTileRows * RowBytes(type, RoundUp(columns, kChunkColumns));
}

void PackRowTile(DType type, const std::byte* rows, int row_count, int columns, std::byte* packed) {
  for (int row = 0; row < row_count && !IsQuantized(type); ++row) {
    std::memcpy(packed + row * RowBytes(type, FloatStride(columns)),
                rows + row * RowBytes(type, columns), RowBytes(type, columns));
  }
  // A FileTile for each chunk of columns.
  VisitCompactBlock(type, [&](auto*) {
    const int64_t row_bytes = RowBytes(type, columns);
    const int64_t chunk_bytes = RowBytes(type, kChunkColumns);
    for (int row = 0; row < row_count; ++row) {
      for (int64_t first = 0; first < row_bytes; first += chunk_bytes) {
        std::memcpy(packed + first * kTileRows + row * chunk_bytes, rows + row * row_bytes + first,
                    std::min(chunk_bytes, row_bytes - first));
      }
    }
  });
  VisitTile(type, [&]<typename Tile>(Tile*) {
    using Block = typename Tile::Block;
    static_assert(sizeof(Tile) == kTileRows * kChunkColumns / Block::kSize * sizeof(Block));
    PackTiles(rows, row_count, columns, reinterpret_cast<Tile*>(packed));
  });
}

}  // namespace ropewalk::cuda
