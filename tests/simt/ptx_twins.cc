// Host twins of the functions in kernels/cuda/common/ptx.h, and of the warp shuffle.
#include <algorithm>
#include <cmath>

#include "kernels/cuda/common/ptx.h"
#include "kernels/numeric/half.h"
#include "tests/simt/executor.h"
#include "tests/simt/fragments.h"
#include "tests/simt/memory.h"
#include "tests/simt/simulator.h"

namespace ropewalk::simt {
namespace {

bool tensor_cores_spoiled = false;

template <typename Sum>
struct MmaOperands {
  Sum* c;
  kernels::cuda::Words4 a;
  uint32_t b[2];
  const char* fault = nullptr;
};

template <typename Sum>
Sum Element(const uint32_t* registers, int i) {
  if constexpr (std::is_same_v<Sum, float>) return HalfToFloat(registers[i / 2] >> (i % 2 * 16));
  return static_cast<int8_t>(registers[i / 4] >> (i % 4 * 8));
}

// Real tensor cores add halves in an order of their own, and drop bits in ways that differ. So this
// takes only what leaves them nothing to round.
const char* WhyInexact(const float (&a)[16][16], const float (&b)[16][8], void* const* lanes) {
  const auto is_integer = [](float x) {
    return std::abs(x) < 0x1p24F && x == static_cast<float>(static_cast<int32_t>(x));
  };
  bool integers = true;
  for (int i = 0; i < 16 * 16; ++i) integers &= is_integer(a[i / 16][i % 16]);
  for (int i = 0; i < 16 * 8; ++i) integers &= is_integer(b[i / 8][i % 8]);
  // Floats will do, since rounding never takes a sum from 2^24 or more to less.
  float magnitudes[16][8];
  for (int i = 0; i < 4 * kWarpSize; ++i) {
    const float c = static_cast<const MmaOperands<float>*>(lanes[i / 4])->c[i % 4];
    const Place place = PlaceInC(i / 4, i % 4);
    integers &= is_integer(c);
    magnitudes[place.row][place.column] = std::abs(c);
  }
  if (!integers) return "an operand of a float mma is no integer";
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column) {
        magnitudes[row][column] += std::abs(a[row][k] * b[k][column]);
      }
    }
    if (std::ranges::max(magnitudes[row]) >= 0x1p24F) {
      return "the terms of a float mma could reach 2^24";
    }
  }
  return nullptr;
}

template <typename Sum, int kDepth>
void Mma(void* const* lanes) {
  constexpr int kPacked = std::is_same_v<Sum, float> ? 2 : 4;
  Sum a[16][kDepth];
  Sum b[kDepth][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto& mine = *static_cast<const MmaOperands<Sum>*>(lanes[lane]);
    for (int i = 0; i < kDepth / 2; ++i) {
      const Place place = PlaceInA(lane, i, kPacked);
      a[place.row][place.column] = Element<Sum>(mine.a.w, i);
    }
    for (int i = 0; i < kDepth / 4; ++i) {
      const Place place = PlaceInB(lane, i, kPacked);
      b[place.row][place.column] = Element<Sum>(mine.b, i);
    }
  }
  if constexpr (std::is_same_v<Sum, float>) {
    static_cast<MmaOperands<Sum>*>(lanes[0])->fault = WhyInexact(a, b, lanes);
  }
  Sum product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  if (tensor_cores_spoiled) product[0][0] += 1;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const Place place = PlaceInC(lane, i);
      static_cast<MmaOperands<Sum>*>(lanes[lane])->c[i] += product[place.row][place.column];
    }
  }
}

template <typename Sum, int kDepth>
void RunMma(MmaOperands<Sum> operands) {
  ExecuteTogether(Mma<Sum, kDepth>, &operands);
  if (operands.fault != nullptr) Trap(operands.fault);
}

struct ShuffleOperands {
  uint64_t sent;
  int distance;
  uint64_t received;
};

void Shuffle(void* const* lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto& mine = *static_cast<ShuffleOperands*>(lanes[lane]);
    mine.received = static_cast<ShuffleOperands*>(lanes[(lane ^ mine.distance) % kWarpSize])->sent;
  }
}

template <bool kAdds>
void Reduce(void* const* lanes) {
  uint32_t result = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t value = *static_cast<uint32_t*>(lanes[lane]);
    result = kAdds ? result + value : std::max(result, value);
  }
  for (int lane = 0; lane < kWarpSize; ++lane) *static_cast<uint32_t*>(lanes[lane]) = result;
}

void CheckGlobal16(const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % 16 != 0) Trap("a misaligned 16-byte load");
  if (!IsDeviceMemory(address, 16)) Trap("a load from outside device memory");
}

}  // namespace

void SpoilTensorCores(bool spoiled) { tensor_cores_spoiled = spoiled; }

uint64_t ShuffleXor(unsigned mask, uint64_t bits, int distance) {
  if (mask != 0xFFFFFFFF) Trap("only whole warps can shuffle here");
  ShuffleOperands operands = {bits, distance, 0};
  ExecuteTogether(Shuffle, &operands);
  return operands.received;
}

}  // namespace ropewalk::simt

namespace ropewalk::kernels::cuda::inline common {

void MmaBytes32(int32_t (&c)[4], const Words4& a, uint32_t b0, uint32_t b1) {
  simt::RunMma<int32_t, 32>({c, a, {b0, b1}});
}

void MmaBytes16(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  simt::RunMma<int32_t, 16>({c, {{a0, a1}}, {b}});
}

void MmaHalves(float (&c)[4], const Words4& a, uint32_t b0, uint32_t b1) {
  simt::RunMma<float, 16>({c, a, {b0, b1}});
}

Words4 Load16(const void* from) {
  simt::CheckGlobal16(from);
  Words4 words;
  std::memcpy(&words, from, sizeof(words));
  return words;
}

float LoadFresh(const float* from) { return *from; }

int32_t LoadFresh(const int32_t* from) { return *from; }

void PrefetchLine(const void* from) {
  if (!simt::IsDeviceMemory(from, 1)) simt::Trap("a prefetch from outside device memory");
}

uint32_t WarpMax(uint32_t value) {
  simt::ExecuteTogether(simt::Reduce</*kAdds=*/false>, &value);
  return value;
}

int32_t WarpSum(int32_t value) {
  simt::ExecuteTogether(simt::Reduce</*kAdds=*/true>, &value);
  return value;
}

void StartCopy16(void* to, const void* from) {
  simt::CheckGlobal16(from);
  if (reinterpret_cast<uintptr_t>(to) % 16 != 0 || !simt::IsShared(to, 16)) {
    simt::Trap("a copy to something other than 16 aligned bytes of shared memory");
  }
  simt::DeferCopy(to, from, 16);
}

void WaitForCopies() { simt::FinishCopies(); }

void CloseCopyGroup() { simt::CloseCopyGroup(); }

void WaitForEarlierGroups() { simt::FinishCopyGroups(/*pending=*/1); }

float FromHalf(uint16_t half) { return HalfToFloat(half); }

uint32_t ToHalves(float low, float high) {
  return FloatToHalf(low) | uint32_t{FloatToHalf(high)} << 16;
}

void* SharedBytes(size_t bytes) { return simt::SharedMemory(bytes); }

}  // namespace ropewalk::kernels::cuda::inline common
