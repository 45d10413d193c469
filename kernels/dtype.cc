#include "kernels/dtype.h"

#include <algorithm>

#include "kernels/blocks.h"

namespace ropewalk {
namespace {

template <typename Block>
constexpr DTypeInfo Describe(DType type, std::string_view name) {
  return {type, name, Block::kSize, sizeof(Block)};
}

constexpr DTypeInfo kTypes[] = {
    {DType::kF32, "F32", 1, 4},
    {DType::kF16, "F16", 1, 2},
    {DType::kBF16, "BF16", 1, 2},
    Describe<BlockQ8_0>(DType::kQ8_0, "Q8_0"),
    Describe<BlockQ4_0>(DType::kQ4_0, "Q4_0"),
    Describe<BlockQ4_1>(DType::kQ4_1, "Q4_1"),
    Describe<BlockQ5_0>(DType::kQ5_0, "Q5_0"),
    Describe<BlockQ5_1>(DType::kQ5_1, "Q5_1"),
    Describe<BlockQ4_K>(DType::kQ4_K, "Q4_K"),
    Describe<BlockQ5_K>(DType::kQ5_K, "Q5_K"),
    Describe<BlockQ6_K>(DType::kQ6_K, "Q6_K"),
};

}  // namespace

std::span<const DTypeInfo> AllDTypes() { return kTypes; }

const DTypeInfo& Info(DType type) { return *std::ranges::find(kTypes, type, &DTypeInfo::type); }

}  // namespace ropewalk
