// Which element of a tensor-core operand a lane holds; a test compares this with CuTe's layouts.
// Elements count through the lane's registers, from the low bits up.
#pragma once

namespace ropewalk::simt {

struct Place {
  int row, column;
};

// A is [16][k]. A register holds `packed` elements: 4 bytes or 2 halves.
constexpr Place PlaceInA(int lane, int element, int packed) {
  const int reg = element / packed;
  return {lane / 4 + 8 * (reg % 2), packed * (lane % 4 + 4 * (reg / 2)) + element % packed};
}

// B is [k][8].
constexpr Place PlaceInB(int lane, int element, int packed) {
  return {packed * (lane % 4 + 4 * (element / packed)) + element % packed, lane / 4};
}

// C is [16][8].
constexpr Place PlaceInC(int lane, int element) {
  return {lane / 4 + 8 * (element / 2), 2 * (lane % 4) + element % 2};
}

}  // namespace ropewalk::simt
