#include "kernels/dtype.h"

#include <array>

#include "kernels/compact_blocks.h"
#include "kernels/grids.h"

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
    // From here on they are only read.
    Describe<BlockQ2_K>(DType::kQ2_K, "Q2_K"),
    Describe<BlockQ3_K>(DType::kQ3_K, "Q3_K"),
    Describe<BlockIQ1_S>(DType::kIQ1_S, "IQ1_S"),
    Describe<BlockIQ1_M>(DType::kIQ1_M, "IQ1_M"),
    Describe<BlockIQ2_XXS>(DType::kIQ2_XXS, "IQ2_XXS"),
    Describe<BlockIQ2_XS>(DType::kIQ2_XS, "IQ2_XS"),
    Describe<BlockIQ2_S>(DType::kIQ2_S, "IQ2_S"),
    Describe<BlockIQ3_XXS>(DType::kIQ3_XXS, "IQ3_XXS"),
    Describe<BlockIQ3_S>(DType::kIQ3_S, "IQ3_S"),
    Describe<BlockIQ4_NL>(DType::kIQ4_NL, "IQ4_NL"),
    Describe<BlockIQ4_XS>(DType::kIQ4_XS, "IQ4_XS"),
    Describe<BlockMXFP4>(DType::kMXFP4, "MXFP4"),
};

}  // namespace

constinit const Grids kGrids = grids::kExpanded;

std::span<const DTypeInfo> AllDTypes() { return kTypes; }

std::span<const DTypeInfo> WritableDTypes() { return {kTypes, &Info(DType::kQ2_K)}; }

const DTypeInfo& Info(DType type) {
  // By table, since kernels ask for every band.
  static constexpr auto kPlaces = [] {
    std::array<uint8_t, 64> places{};
    uint8_t place = 0;
    for (const DTypeInfo& info : kTypes) places.at(static_cast<size_t>(info.type)) = place++;
    return places;
  }();
  return kTypes[kPlaces.at(static_cast<size_t>(type))];
}

}  // namespace ropewalk
