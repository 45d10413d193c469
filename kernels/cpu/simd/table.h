// The single-threaded pieces of work that are compiled once for each instruction set, and what they
// work on. Every set gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/simd/panels.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/step.h"
#include "kernels/ops/tensor/routines.h"

namespace ropewalk::kernels::cpu::simd {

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
  int32_t plus_16;  // gives back what less_16 takes
};

// A chunk of one token's activations, as wide codes.
struct alignas(64) RoundedActivations {
  int16_t codes[kChunkColumns];
  float scale;
};

// Up to kBandTokens rows of a matmul's input.
struct MatMulInput {
  Rows x;
  // ScratchBytes for each row. It has the blocks and then the wide codes, both [chunk][row of x].
  std::byte* scratch = nullptr;

  static int64_t ScratchBytes(int columns) {
    return DivideUp(columns, kChunkColumns) *
           int64_t{kChunkBlocks * sizeof(ActivationBlock) + sizeof(RoundedActivations)};
  }
  ActivationBlock* Blocks(int chunk, int row) const {
    return reinterpret_cast<ActivationBlock*>(scratch) +
           (int64_t{chunk} * x.count + row) * kChunkBlocks;
  }
  RoundedActivations* Rounded(int chunk, int row) const {
    return reinterpret_cast<RoundedActivations*>(Blocks(DivideUp(x.width, kChunkColumns), 0)) +
           int64_t{chunk} * x.count + row;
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

// For each of some queries: its best score, the sum of 2^(score - best), and the values weighted
// likewise.
struct SoftmaxStates {
  static constexpr int kHeadFloats = 16;
  static constexpr int Stride(int stored_dim) { return kHeadFloats + stored_dim; }

  float& max(int query) const { return first[int64_t{query} * stride]; }
  float& sum(int query) const { return first[int64_t{query} * stride + 1]; }
  float* weighted(int query) const { return &max(query) + kHeadFloats; }
  SoftmaxStates From(int query) const { return {&max(query), stride}; }

  float* first = nullptr;
  int stride = 0;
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
  SoftmaxStates states;
  int first_segment = 0;
  int end_segment = 0;

  Sight sight() const { return Sight::Of(*step, *sequence, slot.group); }
  int TokenOf(int row) const { return (first_row + row) / group; }
  int HeadOf(int row) const { return kv_head * group + (first_row + row) % group; }
  KeySpan Recent(int row) const { return sight().Recent(sequence->offset + TokenOf(row)); }
  // Segments are counted through the kept span, and on from the first recent one that a row sees.
  int SegmentAt(int position, bool kept) const {
    const int skipped = Recent(0).begin / kSegmentTokens - DivideUp(sight().kept, kSegmentTokens);
    return position / kSegmentTokens - (kept ? 0 : skipped);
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

  void Prepare(InputForms forms, const MatMulInput& input, int row) const {
    if (forms.blocks) quantize_row(input, row);
    if (forms.rounded) round_row(input, row);
  }
  void Multiply(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) const {
    if (matrix.rounded) return multiply_rounded(matrix, band, input, sums);
    (IsQuantized(matrix.type) ? multiply_quantized : multiply_floats)(matrix, band, input, sums);
  }
};

}  // namespace ropewalk::kernels::cpu::simd
