// Prepares a product's input, where the kernel that made it could not.
#include "kernels/cuda/model/prepare.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kWarps = 4;

struct Params {
  Rows x;
  Preparation into;
  bool operator==(const Params&) const = default;
};

__global__ void __launch_bounds__(kWarps* kWarp) PrepareKernel(Params p) {
  const int token = blockIdx.x;
  const int chunk = blockIdx.y * kWarps + Warp();
  if (chunk * kChunkColumns >= p.x.width) return;
  InputChunk(p.x, token, chunk, [&](int column) { return p.x[token][column]; }).Prepare(p.into);
}

}  // namespace

int64_t PreparedBytes(int tokens, int columns) {
  const int64_t tiles = int64_t{DivideUp(tokens, kTileTokens)} * DivideUp(columns, kChunkColumns);
  return RoundedTilesOffset(tokens, columns) + tiles * int64_t{sizeof(RoundedActivationTile)};
}

KernelLaunch Prepare(Rows x, const Preparation& into) {
  return {{"prepare", {}, x.count, x.width},
          PrepareKernel,
          {into.forms.any() ? x.count : 0, DivideUp(x.width, kWarps * kChunkColumns)},
          kWarps * kWarp,
          Params{x, into}};
}

}  // namespace ropewalk::kernels::cuda::model
