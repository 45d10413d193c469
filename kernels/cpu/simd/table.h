// The single-threaded pieces of work that are compiled once for each instruction set, and what they
// work on. Every set gives the same bits.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cpu/simd/panels.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/step.h"
#include "kernels/ops/tensor/routines.h"

namespace ropewalk::kernels::cpu::simd {

// Columns are taken in chunks whose weights and activations stay in the first-level cache.
inline constexpr int kChunkBlocks = 8;
inline constexpr int kChunkColumns = 32 * kChunkBlocks;
// The most tokens that one call multiplies with a band.
inline constexpr int kBandTokens = 128;

// 32 activations of one token: value = scale * code, with codes from -127 to 127.
struct alignas(64) ActivationBlock {
  int8_t codes[32];
  float scale;
  float sum;  // of the values
  // Weight codes are unsigned. A dot product that starts from one of these comes out as if the
  // named zero point had been taken from each. Their form is the instruction set's own.
  int32_t less_8, less_16, less_128;
  int32_t half_less_32[2];
};

inline int64_t BlocksPerRow(int columns) {
  return int64_t{DivideUp(columns, kChunkColumns)} * kChunkBlocks;
}

// Up to kBandTokens rows of a matmul's input.
struct MatMulInput {
  Rows x;
  // For quantized weights: [chunk][row of x][block of the chunk].
  ActivationBlock* blocks = nullptr;

  ActivationBlock* Chunk(int chunk, int row) const {
    return blocks + (int64_t{chunk} * x.count + row) * kChunkBlocks;
  }
};

// One band's outputs for each token.
struct alignas(64) BandSums {
  float values[kBandTokens][kBandRows];
};

// The other half of a gated product.
struct BandGate {
  const BandSums* sums = nullptr;  // null: there is none
  const float* bias = nullptr;
  Gating gating = Gating::kSilu;
};

// Attention takes positions in fixed segments of this many.
inline constexpr int kAttentionSegment = 256;

// sum(e^(score - max)), and the values weighted likewise.
struct alignas(64) SoftmaxState {
  float weighted[kMaxHeadDim];
  float max;
  float sum;  // 0 until a segment has been added
};

// Query rows of one sequence that share a KV head. Row r is head r % group of token r / group.
struct AttentionTask {
  static constexpr int kMaxRows = 48;
  const Step* step = nullptr;
  const StepSequence* sequence = nullptr;
  KvSlot slot;
  const float* sinks = nullptr;
  int group = 0;
  int kv_head = 0;
  int first_row = 0;
  int rows = 0;
  // If set, the task takes only these segments, and leaves a state for each [segment][row].
  SoftmaxState* states = nullptr;
  int first_segment = 0;
  int end_segment = 0;

  Sight sight() const { return Sight::Of(*step, *sequence, slot.group); }
  int TokenOf(int row) const { return (first_row + row) / group; }
  int HeadOf(int row) const { return kv_head * group + (first_row + row) % group; }
  KeySpan Recent(int row) const { return sight().Recent(sequence->offset + TokenOf(row)); }
  // Segments are counted through the kept span, and on from the first recent one that a row sees.
  int SegmentAt(int position, bool kept) const {
    const int skipped =
        Recent(0).begin / kAttentionSegment - DivideUp(sight().kept, kAttentionSegment);
    return position / kAttentionSegment - (kept ? 0 : skipped);
  }
  int Segments() const { return SegmentAt(Recent(rows - 1).end - 1, /*kept=*/false) + 1; }
};

struct RankedToken {
  float score;
  int32_t token;
};

// Each has room for a padded row of logits, but `maxima` for one value a noise group, padded too.
struct SamplerScratch {
  float* scores = nullptr;
  float* weights = nullptr;
  float* maxima = nullptr;
  RankedToken* ranked = nullptr;
};

// What a tensor product does to its result.
enum class Update { kStore, kAdd, kSubtract };

// A block of a product has at most this many bytes of results in a row.
inline constexpr int kBlockRowBytes = 1024;
// A sum may be cut at multiples of this without changing its bits.
inline constexpr int kDepthUnit = 1024;
// Rows go fastest in multiples of this.
inline constexpr int kRowUnit = 12;

struct alignas(64) ProductScratch {
  static constexpr int kSteps = 256;
  std::byte b[kSteps * kBlockRowBytes];
  std::byte a[kRowUnit * (kSteps * sizeof(double) + 64)];
};

struct SimdKernels {
#define RW_KERNEL(member, function, ...) std::add_pointer_t<__VA_ARGS__> member;
#include "kernels/cpu/simd/table.inc"
#undef RW_KERNEL
  bool wide_vectors;  // AVX-512

  void Multiply(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) const {
    (IsQuantized(matrix.type) ? multiply_quantized : multiply_floats)(matrix, band, input, sums);
  }
};

}  // namespace ropewalk::kernels::cpu::simd
