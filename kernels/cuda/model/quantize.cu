// Turns activations into int8 blocks of 32, laid out as the tensor cores' fragments.
#include <cfloat>

#include "kernels/cuda/model/ops.h"
#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

// A thread takes four values, so eight threads take a block.
constexpr int kThreads = kChunkColumns / 4;

struct Params {
  Rows x;
  ActivationTile* tiles;
  bool operator==(const Params&) const = default;
};

__global__ void QuantizeKernel(Params p) {
  const int token = blockIdx.x;
  const int column = blockIdx.y * kChunkColumns + 4 * Thread();
  const Words4 values = column < p.x.width ? Load16(p.x[token] + column) : Words4{};
  // Compared as integers, so that a NaN wins and reaches the output through the scale.
  uint32_t largest = 0;
  RW_UNROLL
  for (const uint32_t bits : values.w) largest = Larger()(largest, bits & 0x7FFFFFFF);
  const float magnitude = __uint_as_float(WarpReduce<8>(largest, Larger()));
  const bool invertible = magnitude >= 0x1p-100F && magnitude <= FLT_MAX;
  const float inverse = invertible ? 127 / magnitude : 0;

  uint32_t codes = 0;
  int sum = 0;
  RW_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int code = invertible ? __float2int_rn(__uint_as_float(values.w[i]) * inverse) : 0;
    codes |= (code & 0xFFU) << (8 * i);
    sum += code;
  }
  sum = WarpReduce<8>(sum, Plus());

  ActivationTile& tile =
      p.tiles[blockIdx.y * DivideUp(p.x.count, kTileTokens) + token / kTileTokens];
  const int slot = token % kTileTokens;
  const int block = Thread() / 8;
  tile.codes[block / 2][4 * slot + Thread() % 4].w[Thread() / 4 % 4] = codes;
  if (Thread() % 8 != 0) return;
  const float scale = magnitude / 127;
  tile.scales[block][slot / 2].w[slot % 2] = __float_as_uint(scale);
  tile.scales[block][slot / 2].w[2 + slot % 2] = __float_as_uint(scale * static_cast<float>(sum));
}

}  // namespace

int64_t QuantizedBytes(int tokens, int columns) {
  // A product may read one tile past the last.
  return int64_t{sizeof(ActivationTile)} *
         (int64_t{DivideUp(tokens, kTileTokens)} * DivideUp(columns, kChunkColumns) + 1);
}

KernelLaunch Quantize(Rows x, std::byte* quantized) {
  return {{"quantize", {}, x.count, x.width},
          QuantizeKernel,
          {x.count, DivideUp(x.width, kChunkColumns)},
          kThreads,
          Params{x, reinterpret_cast<ActivationTile*>(quantized)}};
}

}  // namespace ropewalk::kernels::cuda::model
