#include "kernels/cuda/model/tiles.h"

#include <algorithm>
#include <bit>

#include "kernels/quant/codec.h"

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

// As FloatToHalf, with no branch: the code is exact as a half, and normal unless it is 0.
uint16_t CodeAsHalf(int16_t code) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(code) * 0x1p-112F);
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | bits >> 13);
}

void PackRounded(const Matrix& matrix, const std::byte* rows, int row_count, RoundedTile* tiles) {
  for (int row = 0; row < row_count; ++row) {
    for (int first = 0; first < matrix.columns; first += kChunkColumns) {
      const int64_t index = int64_t{row} * matrix.columns + first;
      const WideChunk chunk = RoundHalves(matrix.type, rows + index * sizeof(uint16_t),
                                          std::min(kChunkColumns, matrix.columns - first));
      uint16_t halves[kChunkColumns];
      for (int i = 0; i < kChunkColumns; ++i) halves[i] = CodeAsHalf(chunk.codes[i]);
      RoundedTile& tile = tiles[first / kChunkColumns];
      tile.scales[row] = chunk.scale;
      for (int i = 0; i < kChunkColumns; i += 2) {
        std::memcpy(&tile.codes[i / 16][RoundedTile::LaneOf(row, i)].w[RoundedTile::WordOf(row, i)],
                    &halves[i], sizeof(uint32_t));
      }
    }
  }
}

}  // namespace

int64_t RowTileBytes(const Matrix& matrix) {
  if (matrix.rounded) return DivideUp(matrix.columns, kChunkColumns) * int64_t{sizeof(RoundedTile)};
  const int unit = IsQuantized(matrix.type) ? kChunkColumns : 8;
  return kTileRows * RowBytes(matrix.type, RoundUp(matrix.columns, unit));
}

void PackRowTile(const Matrix& matrix, const std::byte* rows, int row_count, std::byte* packed) {
  if (matrix.rounded) {
    return PackRounded(matrix, rows, row_count, reinterpret_cast<RoundedTile*>(packed));
  }
  const DType type = matrix.type;
  const int columns = matrix.columns;
  VisitBlock(type, [&]<typename Block>(Block*) {
    if constexpr (FloatBlock<Block>) {
      for (int row = 0; row < row_count; ++row) {
        for (int first = 0; first < columns; first += 8) {
          std::memcpy(packed + FloatIndex(row, first, columns) * sizeof(Block),
                      rows + (int64_t{row} * columns + first) * sizeof(Block),
                      std::min(8, columns - first) * sizeof(Block));
        }
      }
    } else if constexpr (!TiledBlock<Block>) {
      PackFileTiles(type, rows, row_count, columns, packed);
    } else {
      static_assert(sizeof(TileFor<Block>) ==
                    kTileRows * kChunkColumns / Block::kSize * sizeof(Block));
      PackTiles(rows, row_count, columns, reinterpret_cast<TileFor<Block>*>(packed));
    }
  });
}

}  // namespace ropewalk::kernels::cuda::model
