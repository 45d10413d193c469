// This instruction set's entries of SimdKernels.
#pragma once

#include "kernels/cpu/simd/vectors.h"
#include "kernels/cpu/simd_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {

void QuantizeRow(const MatMulInput& input, int row);
void MultiplyQuantized(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums);
void MultiplyFloats(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums);
void FinishBand(const BandSums& sums, int band, const Projection& projection, BandGate gate);
void ChangeRow(float* x, int width, const Pointwise& change, const float* y, bool one_value);
void EmbedRow(const Matrix& table, int id, bool add, float* out);
void Normalize(const float* x, const Norm& norm, float* out);
void RopeAndStore(const Step& step, const StepSequence& sequence, int token, KvSlot slot,
                  const Rope& rope, Rows q, Rows k, Rows v);
void Attend(const AttentionTask& task, Rows q, Rows kept_q, Rows out);
void FoldSegments(const AttentionTask& task, Rows out);
void RunDeltaRule(const KvView& kv, const StepSequence& sequence, const DeltaRule& rule, int head);
SampleResult Sample(const float* logits, int vocab_size, const SampleTask& task,
                    const SamplerScratch& scratch);

extern const SimdKernels kKernels;

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
