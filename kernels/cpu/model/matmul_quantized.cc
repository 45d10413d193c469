// Quantized weights times int8 activations. An output is a sum over blocks, in order, of an exact
// integer dot product times the two scales. Tiling changes which outputs are in flight together,
// and never the arithmetic of one.
#include <concepts>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "kernels/cpu/model/segment_sums.h"
#include "kernels/cpu/model/unpack.h"
#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

// A register tile is kTileRows by kTileTokens.
constexpr int kTileRows = 2 * kLanes;
constexpr int kTileTokens = kRegisters == 16 ? 4 : 6;
// With 32 registers, a tile's float sums fit beside its integer dot products.
constexpr bool kSumsInRegisters = kRegisters > 16;

// A single token needs more rows in flight to keep the multipliers busy.
constexpr int TileRows(int tokens) {
  return tokens == 1 && !kSumsInRegisters ? HWY_MIN(2 * kTileRows, kBandRows) : kTileRows;
}

// How a unit's unpacked codes are multiplied. Many units share one kind, and so one tiled kernel.
template <bool kSignedCodes, int kDotZero, int kGroup, bool kMin, bool kCentredCodes>
struct DotKind {
  static constexpr bool kSigned = kSignedCodes;
  static constexpr int kZero = kDotZero;  // what the dot product takes off each code
  static constexpr int kGroups = 32 / kGroup;
  static constexpr bool kHasMin = kMin;
  // Whether kZero is taken only so that 16-bit sums fit, and must be given back.
  static constexpr bool kCentred = kCentredCodes;
};

template <typename Unit, typename Codes>
constexpr bool kHasCodes = requires(Unit unit) {
  { unit.codes[0] } -> std::same_as<Codes&>;
};

template <typename Unit>
constexpr bool kHasSignedCodes =
    kIsGridUnit<Unit> || kHasCodes<Unit, EightBitCodes> || kHasCodes<Unit, Iq4Codes>;

template <typename Unit>
constexpr bool kNeedsCentring = !kDotsAreWords && kHasCodes<Unit, FiveBitCodes> && Unit::kZero == 0;

template <typename Unit>
using KindOf = DotKind<kHasSignedCodes<Unit>,
                       kHasSignedCodes<Unit>  ? kSignedZero
                       : kNeedsCentring<Unit> ? 16
                                              : Unit::kZero,
                       Unit::kGroupSize, Unit::kHasMin, kNeedsCentring<Unit>>;

template <typename Kind>
HWY_INLINE Ints StartDot(const ActivationBlock& block, int group) {
  if constexpr (Kind::kZero == 8) return hn::Set(kI32, block.less_8);
  if constexpr (Kind::kZero == 16) return hn::Set(kI32, block.less_16);
  if constexpr (Kind::kZero == 32) return hn::Set(kI32, block.half_less_32[group]);
  if constexpr (Kind::kZero == 128) {
    if constexpr (Kind::kGroups == 1) return hn::Set(kI32, block.less_128);
    return hn::Set(kI32, kRounderBits + 4 * (block.half_less_32[group] - kRounderBits));
  }
  return hn::Set(kI32, DotStart(0, 0));
}

template <typename Kind>
HWY_INLINE Ints FinishDot(Ints dot, const ActivationBlock& block) {
  if constexpr (Kind::kCentred) return hn::Add(DotTotal(dot), hn::Set(kI32, block.plus_16));
  return Kind::kSigned ? dot : DotTotal(dot);
}

// The sum of a group's activations.
template <typename Kind>
HWY_INLINE Floats GroupSum(const ActivationBlock& block, int group) {
  if constexpr (Kind::kGroups == 1) return hn::Set(kF32, block.sum);
  const Ints less_32 = DotTotal(hn::Set(kI32, block.half_less_32[group]));
  const Floats scale = hn::Set(kF32, -1.0F / 32);
  return hn::Mul(ScaleDot(less_32, scale, OffsetOf(scale)), hn::Set(kF32, block.scale));
}

// A tile's running sums, by token and vector of rows.
template <int kTokens, int kRows>
struct HeldSums {
  // An implicit constructor would not be compiled for the instruction set.
  HWY_INLINE HeldSums() {}
  // With few registers, the compiler would do worse if it chose which to keep in them.
  HWY_INLINE void Settle() {
    if constexpr (!kSumsInRegisters) asm("" : "+m"(sums));
  }
  Floats sums[kTokens][kRows / kLanes];
};

// Adds one block's share to kRows rows of kTokens tokens. `activations` is the first token's chunk.
template <typename Kind, int kRows, int kTokens, typename Source>
HWY_INLINE void AddBlock(const Source& source, const ChunkScales& scales, int block, int first_row,
                         const ActivationBlock* activations, HeldSums<kTokens, kRows>& held) {
  constexpr int kVectors = kRows / kLanes;
  constexpr int kGroups = Kind::kGroups;
  constexpr int kGroupSteps = 8 / kGroups;
  const auto of = [&](int t) RW_INLINE_LAMBDA -> const ActivationBlock& {
    return activations[t * kChunkBlocks + block];
  };
  RW_UNROLL
  for (int group = 0; group < kGroups; ++group) {
    Ints dots[kTokens][kVectors];
    RW_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[t][v] = StartDot<Kind>(of(t), group);
    }
    RW_UNROLL
    for (int s = 0; s < kGroupSteps; ++s) {
      const int step = group * kGroupSteps + s;
      Words codes[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        codes[v] = source.Codes(block, step, first_row + v * kLanes);
      }
      RW_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Ints four = BroadcastWord(of(t).codes + 4 * step);
        RW_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          dots[t][v] = Kind::kSigned ? SignedDotAdd(dots[t][v], codes[v], four)
                                     : DotAdd(dots[t][v], codes[v], four);
        }
      }
    }
    RW_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const Floats token_scale = hn::Set(kF32, of(t).scale);
      const Floats token_sum = GroupSum<Kind>(of(t), group);
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int row = first_row + v * kLanes;
        const Floats scale = hn::Load(kF32, &scales.scales[block * kGroups + group][row]);
        const Floats offset = std::is_same_v<Source, UnpackedCodes>
                                  ? hn::Load(kF32, &scales.offsets[block * kGroups + group][row])
                                  : OffsetOf(scale);
        const Floats scaled = ScaleDot(FinishDot<Kind>(dots[t][v], of(t)), scale, offset);
        Floats sum = hn::MulAdd(scaled, token_scale, held.sums[t][v]);
        if constexpr (Kind::kHasMin) {
          sum = hn::MulAdd(hn::Load(kF32, &scales.mins[block * kGroups + group][row]), token_sum,
                           sum);
        }
        held.sums[t][v] = sum;
      }
    }
    held.Settle();
  }
}

// Keeps a fixed way ahead in both panels, a few lines at a time, so that memory is never idle and
// never asked for more than it can queue. Past a panel's end lies the next band's.
class Prefetcher {
 public:
  // In bytes ahead: where lines are asked for, and where they move on to the first-level cache.
  // If the two are equal, lines go straight there.
  struct Leads {
    int far, near;
  };

  // A chunk's lines are spread over so many passes through its blocks.
  template <typename Unit>
  HWY_INLINE Prefetcher(const PackedChunk<Unit>& chunk, int passes, Leads leads)
      : next_(reinterpret_cast<const char*>(chunk.panels[0]) + leads.far),
        end_(next_),
        to_second_panel_((chunk.panels[1] - chunk.panels[0]) * sizeof(Unit)),
        step_bytes_(RoundUp(DivideUp(PackedChunk<Unit>::kBytes, passes * kChunkBlocks), 64)),
        to_near_(leads.near - leads.far) {}

  HWY_INLINE void Allow(int bytes) { end_ += bytes; }
  // For so many blocks of one pass.
  HWY_INLINE void Step(int blocks) {
    for (const char* stop = HWY_MIN(next_ + blocks * step_bytes_, end_); next_ < stop;
         next_ += 64) {
      for (const char* line : {next_, next_ + to_second_panel_}) {
        if (to_near_ != 0) PrefetchFar(line);
        __builtin_prefetch(line + to_near_);
      }
    }
  }

 private:
  const char* next_;
  const char* end_;
  ptrdiff_t to_second_panel_;
  int step_bytes_;
  int to_near_;
};

// Unpacks codes for one tile, and keeps them for the others.
template <typename Unit>
struct KeepingCodes {
  HWY_INLINE Words Codes(int block, int step, int row) const {
    const Words codes = chunk.Codes(block, step, row);
    hn::Store(codes, kU32, &kept.words[block][step][row]);
    return codes;
  }
  const PackedChunk<Unit> chunk;
  UnpackedCodes& kept;
};

// What a tile of tokens needs of one chunk, beside its codes.
struct Tile {
  const ChunkScales& scales;
  int blocks;
  const ActivationBlock* activations;
  SegmentSums sums;
};

template <typename Kind, int kTokens, typename Source, typename BeforeBlock>
HWY_INLINE void AddRows(const Source& source, const Tile& tile, const BeforeBlock& before_block) {
  constexpr int kRows = TileRows(kTokens);
  constexpr int kVectors = kRows / kLanes;
  const SegmentSums sums = tile.sums;
  for (int row = 0; row < kBandRows; row += kRows) {
    HeldSums<kTokens, kRows> held;
    RW_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i) {
      held.sums[i / kVectors][i % kVectors] =
          sums.Before(i / kVectors, row + i % kVectors * kLanes);
    }
    held.Settle();
    for (int block = 0; block < tile.blocks; ++block) {
      before_block();
      AddBlock<Kind, kRows, kTokens>(source, tile.scales, block, row, tile.activations, held);
    }
    RW_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i) {
      sums.Put(i / kVectors, row + i % kVectors * kLanes, held.sums[i / kVectors][i % kVectors]);
    }
  }
}

template <typename Kind, int kTokens>
HWY_NOINLINE void AddUnpacked(const UnpackedCodes& codes, const ChunkScales& scales, int blocks,
                              const ActivationBlock* activations, const SegmentSums& sums) {
  AddRows<Kind, kTokens>(codes, {scales, blocks, activations, sums}, [] {});
}

template <typename Unit, int kTokens, typename Source>
HWY_INLINE void AddPacked(const Source& source, const Tile& tile, Prefetcher& prefetcher) {
  AddRows<KindOf<Unit>, kTokens>(source, tile, [&]() RW_INLINE_LAMBDA { prefetcher.Step(1); });
}

template <typename Unit, int kTokens>
HWY_INLINE Prefetcher::Leads LeadsForOneTile() {
#if HWY_TARGET == HWY_AVX3_DL
  // A Zen 5, the first AMD core with VP2INTERSECT, does better if each line is asked for once.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect")) {
    return {.far = kPrefetchBytes, .near = kPrefetchBytes};
  }
#endif
  // A Zen 3 does better with a short lead, if the chunk is one unit and so is read in order. The
  // scales of smaller units are read first, from all over the chunk.
  constexpr bool kShortLead =
      HWY_TARGET == HWY_AVX2 && kTokens == 1 && PackedChunk<Unit>::kUnitBlocks == kChunkBlocks;
  return {.far = kShortLead ? 1024 : kPrefetchBytes, .near = 512};
}

// For one tile of tokens, codes go from the panels straight to registers.
template <typename Unit, int kTokens>
HWY_NOINLINE void MultiplyFew(PackedChunk<Unit> chunk, const MatMulInput& input, BandSums& sums) {
  Prefetcher prefetcher(chunk, kBandRows / TileRows(kTokens), LeadsForOneTile<Unit, kTokens>());
  Segments segments(input.x.width, sums);
  ChunkScales scales;
  for (int c = 0; chunk.blocks() > 0; ++c, chunk.Advance()) {
    prefetcher.Allow(chunk.bytes());
    chunk.UnpackScalesTo(scales);
    const SegmentSums chunk_sums = segments.Next();
    AddPacked<Unit, kTokens>(chunk, {scales, chunk.blocks(), input.Blocks(c, 0), chunk_sums},
                             prefetcher);
  }
}

// For more, the first tile keeps what it unpacks, which costs only ports that would be idle.
template <typename Unit>
HWY_NOINLINE void MultiplyMany(PackedChunk<Unit> chunk, const MatMulInput& input, BandSums& sums) {
  const int tokens = input.x.count;
  const int tiles = DivideUp(tokens, kTileTokens);
  // The tile that unpacks steps in each of its passes, and the others once.
  const int passes = kIsGridUnit<Unit> ? tiles : kBandRows / kTileRows + tiles - 1;
  Prefetcher prefetcher(chunk, passes, {.far = kPrefetchBytes, .near = tiles == 1 ? 512 : 2304});
  Segments segments(input.x.width, sums);
  ChunkScales scales;
  UnpackedCodes codes;
  for (int c = 0; chunk.blocks() > 0; ++c, chunk.Advance()) {
    prefetcher.Allow(chunk.bytes());
    chunk.UnpackScalesTo(scales);
    const SegmentSums chunk_sums = segments.Next();
    for (int g = 0; kDotsAreWords && g < chunk.blocks() * KindOf<Unit>::kGroups; ++g) {
      RW_UNROLL
      for (int row = 0; row < kBandRows; row += kLanes) {
        hn::Store(OffsetOf(hn::Load(kF32, &scales.scales[g][row])), kF32, &scales.offsets[g][row]);
      }
    }
    if constexpr (kIsGridUnit<Unit>) {
      codes.Fill(chunk);
    } else {
      AddPacked<Unit, kTileTokens>(KeepingCodes<Unit>{chunk, codes},
                                   {scales, chunk.blocks(), input.Blocks(c, 0), chunk_sums},
                                   prefetcher);
    }
    for (int t = kIsGridUnit<Unit> ? 0 : kTileTokens, size = 0; t < tokens; t += size) {
      // A last tile of one or two tokens would leave the multipliers idle, so two share them.
      const int left = tokens - t;
      size = left >= 2 * kTileTokens ? kTileTokens : left > kTileTokens ? (left + 1) / 2 : left;
      prefetcher.Step(kChunkBlocks);
      WithConstant<kTileTokens>(size, [&](auto count) RW_INLINE_LAMBDA {
        AddUnpacked<KindOf<Unit>, count>(codes, scales, chunk.blocks(), input.Blocks(c, t),
                                         chunk_sums.From(t));
      });
    }
  }
}

template <typename Unit>
void Multiply(PackedChunk<Unit> chunk, const MatMulInput& input, BandSums& sums) {
  if constexpr (!kIsGridUnit<Unit>) {
    if (input.x.count <= kTileTokens) {
      return WithConstant<kTileTokens>(input.x.count, [&](auto count) RW_INLINE_LAMBDA {
        MultiplyFew<Unit, count>(chunk, input, sums);
      });
    }
  }
  MultiplyMany(chunk, input, sums);
}

}  // namespace

void MultiplyQuantized(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) {
  std::memset(sums.values, 0, input.x.count * sizeof(sums.values[0]));
  VisitUnit(matrix.type,
            [&]<typename Unit>(Unit*) { Multiply(PackedChunk<Unit>(matrix, band), input, sums); });
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
