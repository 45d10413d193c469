// Unpacks the types that have a code book. Vectors work out where each row's entries are, plain
// loads fetch them, which is quicker than a gather, and vectors give them their signs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/model/bit_fields.h"
#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// The blocks of a vector of rows.
template <typename Block>
struct GridRows {
  // Of an array of such fields, the first of which starts at byte `offset`.
  HWY_INLINE Words At(size_t offset, int bits, int index) const {
    const int bit = 8 * static_cast<int>(offset) + bits * index;
    const Words half = LoadWidened(unit.halves[bit / 16], row);
    return bit % 16 + bits == 16 ? ShiftDown(half, bit % 16) : Field(half, bit % 16, bits);
  }

  // Of the four fields of seven bits from byte `offset` on. The eighth bit makes their count even.
  HWY_INLINE Words EvenSigns(size_t offset, int index) const {
    const Words all = hn::Or(At(offset, 16, 0), hn::ShiftLeft<16>(At(offset, 16, 1)));
    return WithParity(Field(all, 7 * index, 7));
  }

  HWY_INLINE Floats d() const { return LoadHalves(unit.halves[0], row); }

  static HWY_INLINE Words WithParity(Words seven) {
    const Words folded = Field(hn::Xor(seven, hn::ShiftRight<4>(seven)), 0, 4);
    return hn::Or(seven, LookUp({0x8000008000808000, 0x0080800080000080}, folded));
  }

  const GridUnit<Block>& unit;
  int row;
};

HWY_INLINE Words WithHighBits(Words byte, Words high) {
  return hn::Or(byte, hn::ShiftLeft<8>(high));
}

HWY_INLINE Floats OddScales(Floats d, Words steps, float unit) {
  return hn::Mul(Times(d, hn::Add(steps, steps), -1), hn::Set(kF32, unit));
}

// Each follows its block in grid_blocks.h. Entry(i) is a place in Book(), and Signs(i) has a bit
// for each of the values from 8 * i on. IQ1 has one bit there, which is set if the offset is
// negative.
template <typename Block>
struct GridReader;

template <>
struct GridReader<BlockIQ1_S> : GridRows<BlockIQ1_S> {
  static HWY_INLINE const uint64_t* Book() { return kGrids.iq1; }
  HWY_INLINE Words Group(int g) const { return At(offsetof(BlockIQ1_S, groups), 16, g); }
  HWY_INLINE Floats Scale(int g) const { return OddScales(d(), Field(Group(g), 12, 3), 0.125F); }
  HWY_INLINE Words Entry(int i) const {
    return WithHighBits(At(offsetof(BlockIQ1_S, entries), 8, i), Field(Group(i / 4), i % 4 * 3, 3));
  }
  HWY_INLINE Words Signs(int i) const { return ShiftDown(Group(i / 4), 15); }
};

template <>
struct GridReader<BlockIQ1_M> : GridRows<BlockIQ1_M> {
  static HWY_INLINE const uint64_t* Book() { return kGrids.iq1; }
  HWY_INLINE Words Scales(int i) const { return At(offsetof(BlockIQ1_M, scales), 16, i); }
  HWY_INLINE Words High(int i) const { return At(offsetof(BlockIQ1_M, high), 4, i); }
  HWY_INLINE Floats Scale(int g) const {
    Words bits = hn::Zero(kU32);
    RW_UNROLL
    for (int i = 0; i < 4; ++i) bits = hn::Or(bits, ShiftDown(ShiftDown(Scales(i), 12), -4 * i));
    const auto narrow =
        hn::DemoteTo(hn::Rebind<uint16_t, decltype(kF32)>(), hn::BitCast(kI32, bits));
    const auto halves = hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kF32)>(), narrow);
    return OddScales(hn::PromoteTo(kF32, halves), Field(Scales(g / 4), g % 4 * 3, 3), 0.125F);
  }
  HWY_INLINE Words Entry(int i) const {
    return WithHighBits(At(offsetof(BlockIQ1_M, entries), 8, i), Field(High(i), 0, 3));
  }
  HWY_INLINE Words Signs(int i) const { return ShiftDown(High(i), 3); }
};

template <>
struct GridReader<BlockIQ2_XXS> : GridRows<BlockIQ2_XXS> {
  static HWY_INLINE const uint64_t* Book() { return kGrids.iq2_xxs; }
  static constexpr size_t Group(size_t g) { return offsetof(BlockIQ2_XXS, groups) + 8 * g; }
  HWY_INLINE Floats Scale(int g) const { return OddScales(d(), At(Group(g), 4, 15), 0.125F); }
  HWY_INLINE Words Entry(int i) const { return At(Group(i / 4), 8, i % 4); }
  HWY_INLINE Words Signs(int i) const { return EvenSigns(Group(i / 4) + 4, i % 4); }
};

template <>
struct GridReader<BlockIQ2_XS> : GridRows<BlockIQ2_XS> {
  static HWY_INLINE const uint64_t* Book() { return kGrids.iq2_xs; }
  HWY_INLINE Words Both(int i) const { return At(offsetof(BlockIQ2_XS, entries), 16, i); }
  HWY_INLINE Floats Scale(int g) const {
    return OddScales(d(), At(offsetof(BlockIQ2_XS, scales), 4, g), 0.125F);
  }
  HWY_INLINE Words Entry(int i) const { return Field(Both(i), 0, 9); }
  HWY_INLINE Words Signs(int i) const { return WithParity(ShiftDown(Both(i), 9)); }
};

template <>
struct GridReader<BlockIQ2_S> : GridRows<BlockIQ2_S> {
  static HWY_INLINE const uint64_t* Book() { return kGrids.iq2_s; }
  HWY_INLINE Floats Scale(int g) const {
    return OddScales(d(), At(offsetof(BlockIQ2_S, scales), 4, g), 0.125F);
  }
  HWY_INLINE Words Entry(int i) const {
    return WithHighBits(At(offsetof(BlockIQ2_S, entries), 8, i),
                        At(offsetof(BlockIQ2_S, high), 2, i));
  }
  HWY_INLINE Words Signs(int i) const { return At(offsetof(BlockIQ2_S, signs), 8, i); }
};

template <>
struct GridReader<BlockIQ3_XXS> : GridRows<BlockIQ3_XXS> {
  static HWY_INLINE const uint32_t* Book() { return kGrids.iq3_xxs; }
  static constexpr size_t Bits(size_t g) { return offsetof(BlockIQ3_XXS, bits) + 4 * g; }
  HWY_INLINE Floats Scale(int g) const { return OddScales(d(), At(Bits(g), 4, 7), 0.25F); }
  HWY_INLINE Words Entry(int i) const { return At(offsetof(BlockIQ3_XXS, entries), 8, i); }
  HWY_INLINE Words Signs(int i) const { return EvenSigns(Bits(i / 4), i % 4); }
};

template <>
struct GridReader<BlockIQ3_S> : GridRows<BlockIQ3_S> {
  static HWY_INLINE const uint32_t* Book() { return kGrids.iq3_s; }
  HWY_INLINE Floats Scale(int g) const {
    return OddScales(d(), At(offsetof(BlockIQ3_S, scales), 4, g), 1);
  }
  HWY_INLINE Words Entry(int i) const {
    return WithHighBits(At(offsetof(BlockIQ3_S, entries), 8, i),
                        At(offsetof(BlockIQ3_S, high), 1, i));
  }
  HWY_INLINE Words Signs(int i) const { return At(offsetof(BlockIQ3_S, signs), 8, i); }
};

// A word of a book's entry, as codes. `half` is 0 for the first four values of eight.
template <typename Block>
HWY_INLINE Words SignedCodes(Words entry, Words signs, int half) {
  const hn::ScalableTag<int8_t> bytes;
  const auto to_bytes = [&](Words words) RW_INLINE_LAMBDA { return hn::BitCast(bytes, words); };
  alignas(16) static constexpr uint32_t kFirstBytes[4] = {0, 0x04040404, 0x08080808, 0x0C0C0C0C};
  const auto spread = to_bytes(hn::TableLookupBytes(signs, hn::LoadDup128(kU32, kFirstBytes)));
  if constexpr (std::is_same_v<Block, BlockIQ1_S> || std::is_same_v<Block, BlockIQ1_M>) {
    const auto offsets = hn::Sub(hn::Set(bytes, 1 - 0x80), hn::Add(spread, spread));
    return hn::BitCast(kU32, hn::Add(to_bytes(entry), offsets));
  } else {
    const auto negative = hn::TestBit(spread, to_bytes(hn::Set(kU32, 0x08040201U << 4 * half)));
    return hn::BitCast(kU32, hn::IfThenElse(negative, hn::Neg(to_bytes(entry)), to_bytes(entry)));
  }
}

// Writes words[block][step][row] for the 16 rows from `first_row` on.
template <typename Block>
HWY_INLINE void UnpackGridCodes(const GridUnit<Block>& unit, int first_row,
                                uint32_t (&words)[kChunkBlocks][8][kBandRows]) {
  const auto* book = GridReader<Block>::Book();
  using Entry = std::remove_cvref_t<decltype(*book)>;
  constexpr int kEntries = Block::kSize / sizeof(Entry);
  constexpr int kEights = Block::kSize / 8;
  alignas(64) uint32_t places[kEntries][kPanelRows];
  alignas(64) Entry entries[kEntries][kPanelRows];
  for (int row = 0; row < kPanelRows; row += kLanes) {
    const GridReader<Block> reader = {{unit, row}};
    RW_UNROLL
    for (int i = 0; i < kEights; ++i) {
      RW_UNROLL
      for (int e = i * kEntries / kEights; e < (i + 1) * kEntries / kEights; ++e) {
        hn::Store(reader.Entry(e), kU32, &places[e][row]);
      }
    }
  }
  for (int i = 0; i < kEntries; ++i) {
    RW_UNROLL
    for (int row = 0; row < kPanelRows; ++row) {
      Entry entry = book[places[i][row]];
      asm("" : "+r"(entry));  // or the compiler would gather
      entries[i][row] = entry;
    }
  }
  for (int row = 0; row < kPanelRows; row += kLanes) {
    const GridReader<Block> reader = {{unit, row}};
    const auto load = [&](int i, int at) RW_INLINE_LAMBDA {
      return hn::BitCast(kU32, hn::Load(hn::ScalableTag<Entry>(), &entries[i][row + at]));
    };
    RW_UNROLL
    for (int i = 0; i < kEights; ++i) {
      Words first;
      Words second;
      if constexpr (kEntries == kEights) {
        first = hn::ConcatEven(kU32, load(i, kLanes / 2), load(i, 0));
        second = hn::ConcatOdd(kU32, load(i, kLanes / 2), load(i, 0));
      } else {
        first = load(2 * i, 0);
        second = load(2 * i + 1, 0);
      }
      const Words signs = reader.Signs(i);
      auto* steps = &words[i / 4][i % 4 * 2];
      hn::Store(SignedCodes<Block>(first, signs, 0), kU32, &steps[0][first_row + row]);
      hn::Store(SignedCodes<Block>(second, signs, 1), kU32, &steps[1][first_row + row]);
    }
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
