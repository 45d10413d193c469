// The Q4_K_M and Q5_K_M mixes hold half of their value matrices in Q6_K. These kernels take them in
// one launch with the queries and keys.
#include "kernels/cuda/model/tiled_weights.h"

namespace ropewalk::kernels::cuda::model {

bool Mixes(DType type, DType last) {
  return (type == DType::kQ4_K || type == DType::kQ5_K) && last == DType::kQ6_K;
}

KernelLaunch MultiplyMixed(DType type, const Product& product) {
  const Variant variant = type == DType::kQ4_K ? TiledVariant<BlockQ4_K, BlockQ6_K>(product)
                                               : TiledVariant<BlockQ5_K, BlockQ6_K>(product);
  return variant.Launch(type, product, product.prepared);
}

}  // namespace ropewalk::kernels::cuda::model
