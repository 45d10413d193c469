// From a weight type to the struct that holds a block of it. A visitor is compiled for every type,
// so one that lacks a case does not build.
#pragma once

#include "kernels/quant/compact_blocks.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::inline quant {

template <typename Block>
concept FloatBlock = Block::kSize == 1;

// One that is only read. It says how to decode itself, so a backend needs no case for it.
template <typename Block>
concept CompactBlock = Block::kGroupSize > 0;

// Calls visit with a null pointer to the type's block.
template <typename Visit>
void VisitBlock(DType type, const Visit& visit) {
  switch (type) {
#define RW_CASE(name, number) \
  case DType::k##name:        \
    return visit(static_cast<Block##name*>(nullptr));
    RW_DTYPES(RW_CASE)
#undef RW_CASE
  }
}

// The same, but it does nothing for a float type.
template <typename Visit>
void VisitQuantizedBlock(DType type, const Visit& visit) {
  VisitBlock(type, [&]<typename Block>([[maybe_unused]] Block* block) {
    if constexpr (!FloatBlock<Block>) visit(block);
  });
}

}  // namespace ropewalk::inline quant
