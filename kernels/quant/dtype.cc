#include "kernels/quant/dtype.h"

#include <array>

#include "kernels/quant/compact_blocks.h"
#include "kernels/quant/grids.h"

namespace ropewalk::inline quant {
namespace {

#define RW_ROW(name, number) {DType::k##name, #name, Block##name::kSize, sizeof(Block##name)},
constexpr DTypeInfo kTypes[] = {RW_DTYPES(RW_ROW)};
constexpr DTypeInfo kWritableTypes[] = {RW_WRITABLE_DTYPES(RW_ROW)};
#undef RW_ROW

}  // namespace

constinit const Grids kGrids = kExpanded;

std::span<const DTypeInfo> AllDTypes() { return kTypes; }

std::span<const DTypeInfo> WritableDTypes() { return kWritableTypes; }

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

}  // namespace ropewalk::inline quant
