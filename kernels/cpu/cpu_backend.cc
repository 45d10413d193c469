// Cuts each op into independent pieces for the thread pool. The arithmetic is in kernels/cpu/model.
#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "kernels/cpu/attention_tasks.h"
#include "kernels/cpu/expert_mixer.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/table.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels::cpu {
namespace {

// Less work than this many values is not worth handing to another thread.
constexpr int kValuesPerTask = 4 << 10;

class CpuBackend final : public Backend {
 public:
  CpuBackend(Device& device, const simd::SimdKernels& simd)
      : Backend(device),
        simd_(simd),
        pool_(ThreadPool::Shared(info().threads)),
        attention_(simd_, *pool_),
        experts_(simd_, *pool_) {}

  int64_t ScratchBytes(const ScratchLimits& limits) const override {
    return InputBytes(limits) + pool_->threads() * SamplerBytes(limits) +
           AttentionTasks::kScratchBytes + ExpertMixer::ScratchBytes(limits);
  }

  Status ReserveScratch(const ScratchLimits& limits) override {
    RW_ASSIGN_OR_RETURN(scratch_, Allocate(ScratchBytes(limits)));
    const int64_t stride = Rows::Stride(limits.vocab_size);
    sampled_.resize(std::max(limits.rows, limits.logit_rows));
    samplers_.clear();
    std::byte* next = scratch_.get() + InputBytes(limits);
    for (int thread = 0; thread < pool_->threads(); ++thread, next += SamplerBytes(limits)) {
      auto* floats = reinterpret_cast<float*>(next);
      float* maxima = floats + 2 * stride;
      samplers_.push_back({floats, floats + stride, maxima,
                           reinterpret_cast<simd::RankedToken*>(maxima + NoiseGroups(limits))});
    }
    attention_.Reserve(limits.rows, next);
    experts_.Reserve(limits, next + AttentionTasks::kScratchBytes);
    return OkStatus();
  }

  void BeginStep(const Step& /*step*/) override {
    if (!step_turn_) step_turn_.emplace(*pool_);
  }

  Ticket Submit() override {
    step_turn_.reset();
    step_tasks_ = 0;
    return {};
  }

  Status Wait(Ticket /*ticket*/) override { return OkStatus(); }

  void Embed(const Matrix& table, std::span<const int32_t> ids, bool add, Rows out) override {
    ForEachRow(out, [&](int row) {
      simd_.embed_row(table, ids[row] < 0 ? sampled_[~ids[row]] : ids[row], add, out[row]);
    });
  }

  void KeepRows(std::span<const int32_t> rows, Rows x) override {
    for (int i = 0; i < std::ssize(rows); ++i) {
      if (rows[i] != i) std::memcpy(x[i], x[rows[i]], x.width * sizeof(float));
    }
  }

  void MapRows(const RowOp& op) override {
    ForEachRow(std::visit([](const auto& one) { return one.x; }, op),
               [&](int row) { simd_.map_row(op, row); });
  }

  void MatMul(Rows x, std::span<const Projection> projections) override {
    int bands = 0;
    InputForms forms;
    for (const Projection& projection : projections) {
      bands += simd::Bands(projection.weight->rows);
      forms.Add(*projection.weight);
    }
    ForEachBand(x, forms, bands, [&](const simd::MatMulInput& input, int first_token, int band) {
      const Projection* projection = projections.data();
      while (band >= simd::Bands(projection->weight->rows))
        band -= simd::Bands(projection++->weight->rows);
      simd::BandSums sums;
      simd_.Multiply(*projection->weight, band, input, sums);
      simd_.finish_band(sums, band, ForTokens(*projection, first_token, input), {});
    });
  }

  void GatedMatMul(Rows x, const Projection& gate, const Projection& up, Gating gating) override {
    const InputForms forms = InputForms().Add(*gate.weight).Add(*up.weight);
    const int bands = simd::Bands(up.weight->rows);
    ForEachBand(x, forms, bands, [&](const simd::MatMulInput& input, int first_token, int band) {
      simd::BandSums gate_sums;
      simd::BandSums up_sums;
      simd_.Multiply(*gate.weight, band, input, gate_sums);
      simd_.Multiply(*up.weight, band, input, up_sums);
      simd_.finish_band(up_sums, band, ForTokens(up, first_token, input),
                        {&gate_sums, gate.bias, gating});
    });
  }

  void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out) override {
    experts_.Mix(x, scores, experts, add, out);
  }

  void RopeAngles(std::span<const int32_t> positions, const uint64_t* frequencies, Rows angles,
                  float magnitude) override {
    const int pairs = angles.width / 2;
    ForEachRow(angles, [&](int row) {
      for (int i = 0; i < pairs; ++i) {
        const SinCos turn = SinCosOfTurns(positions[row] * frequencies[i]);
        angles[row][i] = turn.cos * magnitude;
        angles[row][pairs + i] = turn.sin * magnitude;
      }
    });
  }

  void RopeAndStore(const Step& step, KvSlot slot, const Rope& rope, Rows q, Rows k,
                    Rows v) override {
    ForEachRow(q, [&](int row) {
      const StepSequence& sequence =
          std::ranges::upper_bound(step.sequences, row, {}, &StepSequence::first_row)[-1];
      simd_.rope_and_store(step, sequence, row - sequence.first_row, slot, rope, q, k, v);
    });
  }

  void Attend(const Step& step, KvSlot slot, Rows q, Rows out, Rows kept_q,
              const float* sinks) override {
    attention_.Run(step, slot, q, out, kept_q, sinks);
  }

  void RunDeltaRule(const Step& step, const DeltaRule& rule) override {
    const int sequences = static_cast<int>(step.sequences.size());
    pool_->ParallelFor(step.kv.layout.state.heads * sequences, [&](int task, int) {
      simd_.run_delta_rule(step.kv, step.sequences[task % sequences], rule, task / sequences);
    });
  }

  void Sample(Rows logits, std::span<const SampleTask> tasks,
              std::span<SampleResult> results) override {
    pool_->ParallelFor(logits.count, [&](int row, int thread) {
      results[row] = simd_.sample(logits[row], logits.width, tasks[row], samplers_[thread]);
    });
    for (const SampleResult& result : results) sampled_[step_tasks_++] = result.token;
  }

 private:
  static int64_t InputBytes(const ScratchLimits& limits) {
    return limits.rows * simd::MatMulInput::ScratchBytes(limits.matmul_columns);
  }
  static int64_t NoiseGroups(const ScratchLimits& limits) {
    return Rows::Stride(DivideUp(limits.vocab_size, kNoiseGroup));
  }
  static int64_t SamplerBytes(const ScratchLimits& limits) {
    return Rows::Stride(limits.vocab_size) * (2 * sizeof(float) + sizeof(simd::RankedToken)) +
           NoiseGroups(limits) * sizeof(float);
  }

  static Projection ForTokens(Projection projection, int first_token,
                              const simd::MatMulInput& input) {
    projection.out = projection.out.Slice(first_token, input.x.count);
    return projection;
  }

  template <typename Body>
  void ForEachRow(Rows x, const Body& body) {
    const int share = DivideUp(kValuesPerTask, x.width);
    pool_->ParallelFor(DivideUp(x.count, share), [&](int task, int) {
      for (int row = task * share; row < std::min((task + 1) * share, x.count); ++row) body(row);
    });
  }

  // Calls body(input, its first token, band) for each band and each slice of the tokens.
  template <typename Body>
  void ForEachBand(Rows x, InputForms forms, int bands, const Body& body) {
    if (x.count == 0) return;
    const int slices = DivideUp(x.count, simd::kBandTokens);
    // Even slices, in whole register tiles.
    const int slice_tokens = RoundUp(DivideUp(x.count, slices), 8);
    const auto input = [&](int slice) -> simd::MatMulInput {
      const int first = slice * slice_tokens;
      return {x.Slice(first, std::min(slice_tokens, x.count - first)),
              scratch_.get() + first * simd::MatMulInput::ScratchBytes(x.width)};
    };
    if (forms.any()) {
      ForEachRow(
          x, [&](int row) { simd_.Prepare(forms, input(row / slice_tokens), row % slice_tokens); });
    }
    pool_->ParallelFor(DivideUp(x.count, slice_tokens) * bands, [&](int task, int) {
      const int slice = task / bands;
      body(input(slice), slice * slice_tokens, task % bands);
    });
  }

  const simd::SimdKernels& simd_;
  std::shared_ptr<ThreadPool> pool_;
  AttentionTasks attention_;
  ExpertMixer experts_;
  std::optional<ThreadPool::Turn> step_turn_;
  Buffer scratch_;  // starts with the prepared input of a matmul
  std::vector<simd::SamplerScratch> samplers_;
  std::vector<int32_t> sampled_;
  int step_tasks_ = 0;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(Device& device, const simd::SimdKernels& simd) {
  return std::make_unique<CpuBackend>(device, simd);
}

}  // namespace ropewalk::kernels::cpu
