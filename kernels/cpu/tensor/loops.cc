#include "kernels/cpu/tensor/loops.h"

#include <array>

#include "kernels/cpu/tensor/vector_targets.h"
#include "kernels/ops/tensor/functors.h"

#if defined(__clang__)
#define RW_INDEPENDENT_ITERATIONS
#else
#define RW_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace ropewalk::kernels::cpu::tensors {
namespace {

template <tensor::Opcode kOpcode, typename T>
[[gnu::always_inline]] inline void Loop(const std::byte* x_bytes, const std::byte* y_bytes,
                                        const std::byte* flag_bytes, std::byte* result_bytes,
                                        int count, tensor::Type type,
                                        [[maybe_unused]] tensor::Fault* fault) {
  const auto* x = reinterpret_cast<const T*>(x_bytes);
  const auto* y = reinterpret_cast<const T*>(y_bytes);
  const auto* flags = reinterpret_cast<const int32_t*>(flag_bytes);
  auto* result = reinterpret_cast<tensor::ResultOf<kOpcode, T>*>(result_bytes);
  if constexpr (tensor::kMayFault<kOpcode, T>) {
    for (int i = 0; i < count; ++i) {
      if (tensor::Refuses<kOpcode>(y[i])) return fault->Report(static_cast<int>(kOpcode) + 1, y[i]);
    }
  }
  if constexpr (std::is_same_v<T, float> &&
                (kOpcode == tensor::Opcode::kSin || kOpcode == tensor::Opcode::kCos)) {
    // The call for huge angles would keep the loop below from vectorizing.
    int huge = 0;
    for (int i = 0; i < count; ++i) huge += tensor::IsModerateAngle(x[i]) ? 0 : 1;
    if (huge == 0) {
      RW_INDEPENDENT_ITERATIONS
      for (int i = 0; i < count; ++i)
        result[i] = tensor::TurnedSine(x[i], kOpcode == tensor::Opcode::kCos ? 1 : 0);
      return;
    }
  }
  RW_INDEPENDENT_ITERATIONS
  for (int i = 0; i < count; ++i) {
    result[i] = tensor::Functor<kOpcode>::Of(
        x[i], y[i], kOpcode == tensor::Opcode::kSelect ? flags[i] : 0, type);
  }
}

template <tensor::Opcode kOpcode, typename T, typename... Arguments>
RW_BASE_VECTORS void BaseLoop(Arguments... arguments) {
  Loop<kOpcode, T>(arguments...);
}

template <tensor::Opcode kOpcode, typename T, typename... Arguments>
RW_WIDE_VECTORS void WideLoop(Arguments... arguments) {
  Loop<kOpcode, T>(arguments...);
}

template <typename E>
RW_BASE_VECTORS void WidenEach(const std::byte* __restrict from, std::byte* __restrict to,
                               int count) {
  for (int i = 0; i < count; ++i)
    reinterpret_cast<typename E::Wide*>(to)[i] = tensor::Load(E(), from, i);
}

template <typename E>
RW_BASE_VECTORS void NarrowEach(const std::byte* __restrict from, std::byte* __restrict to,
                                int count) {
  for (int i = 0; i < count; ++i) {
    tensor::Store(E(), reinterpret_cast<const typename E::Wide*>(from)[i], to, i);
  }
}

template <typename T>
constexpr tensor::Type kTypeOf = std::is_same_v<T, bool>       ? tensor::Type::kU8
                                 : std::is_same_v<T, int32_t>  ? tensor::Type::kS32
                                 : std::is_same_v<T, int64_t>  ? tensor::Type::kS64
                                 : std::is_same_v<T, uint64_t> ? tensor::Type::kU64
                                 : std::is_same_v<T, float>    ? tensor::Type::kF32
                                 : std::is_same_v<T, double>   ? tensor::Type::kF64
                                                               : tensor::Type::kC128;

struct Entry {
  FunctorInfo info;
  FunctorLoop base = nullptr;
  FunctorLoop wide = nullptr;
};
using Row = std::array<Entry, tensor::kTypeCount>;  // by wide type

template <tensor::Opcode kOpcode, typename T>
constexpr void AddEntry(Row& row) {
  if constexpr (tensor::Takes<kOpcode, T>) {
    Entry& entry = row[static_cast<int>(kTypeOf<T>)];
    entry.info = {true, kTypeOf<tensor::ValueOf<kOpcode, T>>, tensor::kMayFault<kOpcode, T>};
    if constexpr (tensor::ComplexNumber<T>) {
      // Given FMA, GCC 12 fuses a complex product's terms, whatever -ffp-contract says.
      entry.base = entry.wide = Loop<kOpcode, T>;
    } else {
      entry.base = entry.wide = BaseLoop<kOpcode, T>;
    }
    // A second copy of every loop would double the time to compile this file.
    if constexpr (std::is_same_v<T, float>) entry.wide = WideLoop<kOpcode, T>;
  }
}

template <tensor::Opcode kOpcode>
constexpr Row MakeRow() {
  Row row;
  AddEntry<kOpcode, int32_t>(row);
  AddEntry<kOpcode, int64_t>(row);
  AddEntry<kOpcode, uint64_t>(row);
  AddEntry<kOpcode, float>(row);
  AddEntry<kOpcode, double>(row);
  AddEntry<kOpcode, tensor::Complex>(row);
  return row;
}

constexpr Row kLoops[] = {
#define RW_FUNCTOR(name, ...) MakeRow<tensor::Opcode::k##name>(),
#include "kernels/ops/tensor/functors.inc"
#undef RW_FUNCTOR
};

const Entry& EntryOf(tensor::Opcode opcode, tensor::Type wide) {
  return kLoops[static_cast<int>(opcode)][static_cast<int>(wide)];
}

}  // namespace

FunctorInfo Describe(tensor::Opcode opcode, tensor::Type type) {
  return EntryOf(opcode, tensor::WideType(type)).info;
}

FunctorLoop LoopOf(const tensor::Instruction& instruction, bool wide_vectors) {
  const Entry& entry = EntryOf(instruction.opcode, tensor::OperandType(instruction));
  return wide_vectors ? entry.wide : entry.base;
}

ConversionLoop WideningLoop(tensor::Type type) {
  return tensor::VisitType(type, []<typename E>(E) -> ConversionLoop { return WidenEach<E>; });
}

ConversionLoop NarrowingLoop(tensor::Type type) {
  return tensor::VisitType(type, []<typename E>(E) -> ConversionLoop { return NarrowEach<E>; });
}

}  // namespace ropewalk::kernels::cpu::tensors
