// Moves whole rows: out of a packed matrix, so that a tied table is held once, or within a batch.
#include "kernels/cuda/model/file_tiles.h"
#include "kernels/cuda/model/ops.h"
#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kThreads = 64;

struct EmbedParams {
  const std::byte* table;
  const int32_t* ids;
  const SampleResult* sampled;
  Rows out;
  bool add;
  bool operator==(const EmbedParams&) const = default;
};

RW_DEVICE int IdOfRow(const EmbedParams& p) {
  const int id = p.ids[blockIdx.x];
  if (id >= 0) return id;
  return p.sampled[~id].finite ? p.sampled[~id].token : 0;
}

RW_DEVICE int FirstColumn(int thread_columns) {
  return (blockIdx.y * kThreads + Thread()) * thread_columns;
}

RW_DEVICE void Put(const EmbedParams& p, int column, float value) {
  float& out = p.out[blockIdx.x][column];
  out = p.add ? out + value : value;
}

template <typename Tile>
RW_DEVICE const Tile& TileAt(const EmbedParams& p, int id, int column) {
  const int64_t chunks = DivideUp(p.out.width, kChunkColumns);
  return reinterpret_cast<const Tile*>(p.table)[id / kTileRows * chunks + column / kChunkColumns];
}

template <typename Block>
__global__ void EmbedCompactKernel(EmbedParams p) {
  const int first = FirstColumn(4);
  if (first >= p.out.width) return;
  const int id = IdOfRow(p);
  const auto& tile = TileAt<FileTile<Block>>(p, id, first);
  const int row = id % kTileRows;
  const int column = first % kChunkColumns;
  const uint32_t codes = tile.Codes(row, column);
  for (int i = 0; i < 4; ++i) {
    float value =
        tile.Scale(row, column) * static_cast<float>(static_cast<int8_t>(codes >> (8 * i)));
    if constexpr (Block::kHasMin) value += tile.Min(row, column);
    Put(p, first + i, value);
  }
}

template <typename Tile>
__global__ void EmbedQuantizedKernel(EmbedParams p) {
  const int first = FirstColumn(4);
  if (first >= p.out.width) return;
  const int id = IdOfRow(p);
  const Tile& tile = TileAt<Tile>(p, id, first);
  const int row = id % kTileRows;
  const int column = first % kChunkColumns;
  const uint32_t codes = tile.LoadCodes(LaneOf(row, column)).Fragment(FragmentOf(row, column));
  const auto scales = tile.scales.Load(row);
  const int group = column / Tile::Scales::kGroupSize;
  for (int i = 0; i < 4; ++i) {
    float value = scales.Scale(group) * static_cast<float>(static_cast<int8_t>(codes >> (8 * i)));
    if constexpr (Tile::Scales::kHasMin) value += scales.Min(group);
    Put(p, first + i, value);
  }
}

__global__ void EmbedRoundedKernel(EmbedParams p) {
  const int first = FirstColumn(8);
  if (first >= p.out.width) return;
  const int id = IdOfRow(p);
  const auto& tile = TileAt<RoundedTile>(p, id, first);
  const int row = id % kTileRows;
  for (int i = 0; i < 8; ++i) {
    const int column = first % kChunkColumns + i;
    const Words4& words = tile.codes[column / 16][RoundedTile::LaneOf(row, column)];
    Put(p, first + i, tile.scales[row] * HalfAt(&words.w[RoundedTile::WordOf(row, column)], i % 2));
  }
}

template <DType kType>
__global__ void EmbedFloatsKernel(EmbedParams p) {
  const int first = FirstColumn(8);
  if (first >= p.out.width) return;
  const EightFloats eight = LoadEight<kType>(p.table, FloatIndex(IdOfRow(p), first, p.out.width));
  RW_UNROLL
  for (int i = 0; i < 8; ++i) Put(p, first + i, eight.values[i]);
}

struct KeepParams {
  const int32_t* rows;
  int count;
  Rows x;
  bool operator==(const KeepParams&) const = default;
};

// A thread takes one column through all rows in order, since a row may be both read and replaced.
__global__ void KeepRowsKernel(KeepParams p) {
  const int column = FirstColumn(1);
  if (column >= p.x.width) return;
  for (int i = 0; i < p.count; ++i) p.x[i][column] = p.x[p.rows[i]][column];
}

}  // namespace

KernelLaunch Embed(const Matrix& table, const int32_t* ids, const SampleResult* sampled, bool add,
                   Rows out) {
  auto kernel = table.type == DType::kF32   ? EmbedFloatsKernel<DType::kF32>
                : table.type == DType::kF16 ? EmbedFloatsKernel<DType::kF16>
                                            : EmbedFloatsKernel<DType::kBF16>;
  if (table.rounded) kernel = EmbedRoundedKernel;
  VisitQuantizedBlock(table.type, [&]<typename Block>(Block*) {
    if constexpr (!TiledBlock<Block>) {
      kernel = EmbedCompactKernel<Block>;
    } else {
      kernel = EmbedQuantizedKernel<TileFor<Block>>;
    }
  });
  const int block_columns = kThreads * (IsQuantized(table.type) ? 4 : 8);
  return {{"embed", table.type, out.count, out.width},
          kernel,
          {out.count, DivideUp(out.width, block_columns)},
          kThreads,
          EmbedParams{table.packed.get(), ids, sampled, out, add}};
}

KernelLaunch KeepRows(const int32_t* rows, int count, Rows x) {
  return {{"keep rows"},
          KeepRowsKernel,
          {1, DivideUp(x.width, kThreads)},
          kThreads,
          KeepParams{rows, count, x}};
}

}  // namespace ropewalk::kernels::cuda::model
