// Quantized weights times int8 activations. An output is a sum over blocks, in order, of an exact
// integer dot product times the two scales. Tiling changes which outputs are in flight together,
// and never the arithmetic of one.
#include <concepts>
#include <cstring>

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/unpack.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

// A register tile is kTileRows by kTileTokens.
constexpr int kTileRows = 2 * kLanes;
constexpr int kTileTokens = kRegisters == 16 ? 4 : 6;
// With 32 registers, a tile's float sums fit beside its integer dot products.
constexpr bool kSumsInRegisters = kRegisters > 16;
// Up to here, unpacking in registers beats unpacking through the cache.
constexpr int kDirectTokens = 4;
constexpr int kPrefetchBytes = 1024;

// How a unit's unpacked codes are multiplied. Many units share one kind, and so one tiled kernel.
template <bool kSignedCodes, int kDotZero, int kGroup, bool kMin>
struct DotKind {
  static constexpr bool kSigned = kSignedCodes;
  static constexpr int kZero = kDotZero;  // what the dot product takes off each code
  static constexpr int kGroups = 32 / kGroup;
  static constexpr bool kHasMin = kMin;
};

template <typename Unit, typename Codes>
constexpr bool kHasCodes = requires(Unit unit) {
  { unit.codes[0] } -> std::same_as<Codes&>;
};

template <typename Unit>
constexpr bool kHasSignedCodes =
    kIsGridUnit<Unit> || kHasCodes<Unit, EightBitCodes> || kHasCodes<Unit, Iq4Codes>;

// Five-bit codes are always centred, to fit 16-bit sums.
template <typename Unit>
using KindOf = DotKind<kHasSignedCodes<Unit>,
                       kHasSignedCodes<Unit>           ? kSignedZero
                       : kHasCodes<Unit, FiveBitCodes> ? 16
                                                       : Unit::kZero,
                       Unit::kGroupSize, Unit::kHasMin>;

template <typename Kind>
HWY_INLINE Ints StartDot(const ActivationBlock& block, int group) {
  if constexpr (Kind::kZero == 8) return hn::Set(kI32, block.less_8);
  if constexpr (Kind::kZero == 16) return hn::Set(kI32, block.less_16);
  if constexpr (Kind::kZero == 32) return hn::Set(kI32, block.half_less_32[group]);
  if constexpr (Kind::kZero == 128) {
    return hn::Set(kI32, Kind::kGroups == 1 ? block.less_128 : 4 * block.half_less_32[group]);
  }
  return hn::Zero(kI32);
}

// The sum of a group's activations.
template <typename Kind>
HWY_INLINE Floats GroupSum(const ActivationBlock& block, int group) {
  if constexpr (Kind::kGroups == 1) return hn::Set(kF32, block.sum);
  const Ints less_32 = DotTotal(hn::Set(kI32, block.half_less_32[group]));
  return hn::Mul(hn::ConvertTo(kF32, less_32), hn::Set(kF32, block.scale * (-1.0F / 32)));
}

template <typename Unit>
HWY_INLINE void UnpackDotScales(const PackedChunk<Unit>& chunk, ChunkScales& out) {
  chunk.UnpackScalesTo(out);
  if constexpr (Unit::kHasMin && KindOf<Unit>::kZero != 0) {
    // The minimum gives back what centring took.
    for (int block = 0; block < chunk.blocks(); ++block) {
      for (int row = 0; row < kBandRows; ++row) {
        out.mins[block][row] += KindOf<Unit>::kZero * out.scales[block][row];
      }
    }
  }
}

// A tile's running sums, by token and vector of rows.
struct SumsInMemory {
  HWY_INLINE Floats Get(int t, int v) const {
    return hn::Load(kF32, first + t * kBandRows + v * kLanes);
  }
  HWY_INLINE void Set(int t, int v, Floats sum) const {
    hn::Store(sum, kF32, first + t * kBandRows + v * kLanes);
  }
  float* first;
};

template <int kTokens>
struct SumsInRegisters {
  HWY_INLINE Floats Get(int t, int v) const { return sums[t][v]; }
  HWY_INLINE void Set(int t, int v, Floats sum) { sums[t][v] = sum; }
  Floats sums[kTokens][kTileRows / kLanes];
};

template <int kTokens, typename From, typename To>
HWY_INLINE void CopySums(const From& from, To& to) {
  RW_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    RW_UNROLL
    for (int v = 0; v < kTileRows / kLanes; ++v) to.Set(t, v, from.Get(t, v));
  }
}

// Adds one block's share to kRows rows of kTokens tokens. `activations` is the first token's chunk.
template <typename Kind, int kRows, int kTokens, typename Source, typename Sums>
HWY_INLINE void AddBlock(const Source& source, const ChunkScales& scales, int block, int first_row,
                         const ActivationBlock* activations, Sums& sums) {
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
        const Floats dot = hn::ConvertTo(kF32, Kind::kSigned ? dots[t][v] : DotTotal(dots[t][v]));
        const Floats scale = hn::Load(kF32, &scales.scales[block * kGroups + group][row]);
        Floats sum = hn::MulAdd(dot, hn::Mul(scale, token_scale), sums.Get(t, v));
        if constexpr (Kind::kHasMin) {
          sum = hn::MulAdd(hn::Load(kF32, &scales.mins[block * kGroups + group][row]), token_sum,
                           sum);
        }
        sums.Set(t, v, sum);
      }
    }
  }
}

// Prefetches bytes [from, to) of both panels, counted from the chunk's start. Past a panel's end
// lies the next band's.
template <typename Unit>
HWY_INLINE void Prefetch(const PackedChunk<Unit>& chunk, int from, int bytes) {
  for (int offset = 0; offset < bytes; offset += 64) {
    for (const Unit* panel : chunk.panels) {
      __builtin_prefetch(reinterpret_cast<const char*>(panel) + from + offset);
    }
  }
}

// For a few tokens, where memory sets the pace: codes go from the panels straight to registers.
template <typename Unit, int kTokens>
HWY_NOINLINE void MultiplyDirect(PackedChunk<Unit> chunk, const MatMulInput& input,
                                 BandSums& sums) {
  constexpr int kBlockBytes = PackedChunk<Unit>::kBytes / kChunkBlocks;
  constexpr int kRows = kTokens == 1 ? HWY_MIN(2 * kTileRows, kBandRows) : kTileRows;
  ChunkScales scales;
  for (int c = 0; chunk.blocks() > 0; ++c, chunk.Advance()) {
    UnpackDotScales(chunk, scales);
    const ActivationBlock* activations = input.Chunk(c, 0);
    for (int block = 0; block < chunk.blocks(); ++block) {
      Prefetch(chunk, block * kBlockBytes + kPrefetchBytes, kBlockBytes);
      RW_UNROLL
      for (int row = 0; row < kBandRows; row += kRows) {
        const SumsInMemory stored = {&sums.values[0][row]};
        AddBlock<KindOf<Unit>, kRows, kTokens>(chunk, scales, block, row, activations, stored);
      }
    }
  }
}

template <typename Kind, int kTokens>
HWY_NOINLINE void AddTile(const UnpackedCodes& codes, const ChunkScales& scales, int blocks,
                          int row, const ActivationBlock* activations, float (*sums)[kBandRows]) {
  const auto add_blocks = [&](auto& to) RW_INLINE_LAMBDA {
    for (int block = 0; block < blocks; ++block) {
      AddBlock<Kind, kTileRows, kTokens>(codes, scales, block, row, activations, to);
    }
  };
  const SumsInMemory stored = {&sums[0][row]};
  if constexpr (kSumsInRegisters) {
    SumsInRegisters<kTokens> held;
    CopySums<kTokens>(stored, held);
    add_blocks(held);
    CopySums<kTokens>(held, stored);
  } else {
    add_blocks(stored);
  }
}

// For many tokens: a chunk is unpacked once, and the next is prefetched while it is in use.
template <typename Unit>
HWY_NOINLINE void MultiplyTiled(PackedChunk<Unit> chunk, const MatMulInput& input, BandSums& sums) {
  constexpr int kChunkBytes = PackedChunk<Unit>::kBytes;
  const int tokens = input.x.count;
  const int tiles = DivideUp(tokens, kTileTokens) * (kBandRows / kTileRows);
  const int prefetch_share = RoundUp(DivideUp(kChunkBytes, tiles), 64);
  ChunkScales scales;
  UnpackedCodes codes;
  for (int c = 0; chunk.blocks() > 0; ++c) {
    const int blocks = chunk.blocks();
    UnpackDotScales(chunk, scales);
    codes.Fill(chunk);
    chunk.Advance();
    int prefetched = 0;
    for (int t = 0, tile = 0; t < tokens; t += tile) {
      // A last tile of one or two tokens would leave the multipliers idle, so two share them.
      const int left = tokens - t;
      tile = left >= 2 * kTileTokens ? kTileTokens : left > kTileTokens ? (left + 1) / 2 : left;
      for (int row = 0; row < kBandRows; row += kTileRows) {
        if (prefetched < kChunkBytes) Prefetch(chunk, prefetched, prefetch_share);
        prefetched += prefetch_share;
        WithConstant<kTileTokens>(tile, [&](auto count) RW_INLINE_LAMBDA {
          AddTile<KindOf<Unit>, count>(codes, scales, blocks, row, input.Chunk(c, t),
                                       sums.values + t);
        });
      }
    }
  }
}

}  // namespace

void MultiplyQuantized(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) {
  const int tokens = input.x.count;
  std::memset(sums.values, 0, tokens * sizeof(sums.values[0]));
  VisitUnit(matrix.type, [&]<typename Unit>(Unit*) {
    const PackedChunk<Unit> chunk(matrix, band);
    if constexpr (!kIsGridUnit<Unit>) {
      if (tokens <= kDirectTokens) {
        return WithConstant<kDirectTokens>(tokens, [&](auto count) RW_INLINE_LAMBDA {
          MultiplyDirect<Unit, count>(chunk, input, sums);
        });
      }
    }
    MultiplyTiled(chunk, input, sums);
  });
}

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
