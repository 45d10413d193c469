// Turns activations into int8 blocks of 32, or into wide codes, laid out as the tensor cores'
// fragments.
#include "kernels/cuda/model/ops.h"
#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

// A thread takes four values, so eight threads take a block.
constexpr int kThreads = kChunkColumns / 4;

struct Params {
  Rows x;
  std::byte* tiles;
  bool operator==(const Params&) const = default;
};

template <typename Tile>
RW_DEVICE Tile& TileOfToken(const Params& p) {
  return reinterpret_cast<Tile*>(
      p.tiles)[blockIdx.y * DivideUp(p.x.count, kTileTokens) + blockIdx.x / kTileTokens];
}

__global__ void QuantizeKernel(Params p) {
  const int token = blockIdx.x;
  const int column = blockIdx.y * kChunkColumns + 4 * Thread();
  const Words4 values = column < p.x.width ? Load16(p.x[token] + column) : Words4{};
  // Compared as integers, so that a NaN wins and reaches the output through the scale.
  uint32_t largest = 0;
  RW_UNROLL
  for (const uint32_t bits : values.w) largest = Larger()(largest, bits & 0x7FFFFFFF);
  const auto [scale, inverse] =
      ScaleToFit(__uint_as_float(WarpReduce<8>(largest, Larger())), kTopByteCode);

  uint32_t codes = 0;
  int sum = 0;
  RW_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int code = __float2int_rn(NearestCode(__uint_as_float(values.w[i]), inverse));
    codes |= (code & 0xFFU) << (8 * i);
    sum += code;
  }
  sum = WarpReduce<8>(sum, Plus());

  ActivationTile& tile = TileOfToken<ActivationTile>(p);
  const int slot = token % kTileTokens;
  const int block = Thread() / 8;
  tile.codes[block / 2][4 * slot + Thread() % 4].w[Thread() / 4 % 4] = codes;
  if (Thread() % 8 != 0) return;
  tile.scales[block][slot / 2].w[slot % 2] = __float_as_uint(scale);
  tile.scales[block][slot / 2].w[2 + slot % 2] = __float_as_uint(scale * static_cast<float>(sum));
}

// A warp takes a chunk of one token. The last tile is filled with zeros.
__global__ void RoundKernel(Params p) {
  const int token = blockIdx.x;
  float values[kChunkBlocks];
  float squares = 0;
  RW_UNROLL
  for (int i = 0; i < kChunkBlocks; ++i) {
    const int column = blockIdx.y * kChunkColumns + 32 * i + Lane();
    values[i] = token < p.x.count && column < p.x.width ? p.x[token][column] : 0;
    squares += values[i] * values[i];
  }
  const CodeScale scale = ScaleToLength(WarpReduce(squares, Plus()));
  auto& tile = TileOfToken<RoundedActivationTile>(p);
  const int slot = token % kTileTokens;
  if (Lane() == 0) tile.scales[slot] = scale.scale;
  RW_UNROLL
  for (int i = 0; i < kChunkBlocks; ++i) {
    const float code = NearestWideCode(values[i], scale.inverse);
    const uint32_t pair = ToHalves(code, __shfl_xor_sync(kAllLanes, code, 1));
    if (Lane() % 2 == 0) tile.codes[i][4 * slot + Lane() % 8 / 2].w[Lane() / 8] = pair;
  }
}

}  // namespace

int64_t PreparedBytes(int tokens, int columns) {
  const int64_t tiles = int64_t{DivideUp(tokens, kTileTokens)} * DivideUp(columns, kChunkColumns);
  return RoundedTilesOffset(tokens, columns) + tiles * int64_t{sizeof(RoundedActivationTile)};
}

void Prepare(InputForms forms, Rows x, std::byte* prepared, const Launcher& launch) {
  const int chunks = DivideUp(x.width, kChunkColumns);
  if (forms.blocks) {
    launch({{"quantize", {}, x.count, x.width},
            QuantizeKernel,
            {x.count, chunks},
            kThreads,
            Params{x, prepared}});
  }
  if (forms.rounded) {
    launch({{"round", {}, x.count, x.width},
            RoundKernel,
            {RoundUp(x.count, kTileTokens), chunks},
            kWarp,
            Params{x, prepared + RoundedTilesOffset(x.count, x.width)}});
  }
}

}  // namespace ropewalk::kernels::cuda::model
