#include "kernels/cpu/expert_mixer.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace ropewalk::kernels::cpu {
namespace {

// An expert's part of the biases.
const float* BiasOf(const ExpertMatrices& matrices, int expert, int outputs) {
  return matrices.bias != nullptr ? matrices.bias + expert * Rows::Stride(outputs) : nullptr;
}

}  // namespace

int64_t ExpertMixer::ScratchBytes(const ScratchLimits& limits) {
  const int64_t floats = Rows::Stride(limits.expert_width) + Rows::Stride(limits.experts.hidden);
  const int columns = std::max(limits.expert_width, limits.experts.hidden);
  return limits.expert_slots() *
         (floats * sizeof(float) + simd::MatMulInput::ScratchBytes(columns));
}

void ExpertMixer::Reserve(const ScratchLimits& limits, std::byte* scratch) {
  const int slots = limits.expert_slots();
  wide_ = reinterpret_cast<float*>(scratch);
  hidden_ = wide_ + slots * Rows::Stride(limits.expert_width);
  prepared_ = reinterpret_cast<std::byte*>(hidden_ + slots * Rows::Stride(limits.experts.hidden));
  chosen_.resize(slots);
  slot_of_.resize(slots);
  weights_.resize(slots);
  next_slot_.reserve(limits.experts.count);
  batches_.reserve(slots);
}

void ExpertMixer::Route(Rows scores, const ExpertSet& experts) {
  const int used = experts.shape.used;
  pool_.ParallelFor(scores.count, [&](int row, int) {
    int32_t order[kMaxExperts];
    std::iota(order, order + scores.width, 0);
    std::partial_sort(order, order + used, order + scores.width,
                      [&](int a, int b) { return RoutesBefore(scores[row], a, b); });
    std::sort(order, order + used);
    std::copy_n(order, used, &chosen_[row * used]);
    WeighExperts(scores[row], experts.scales, order, used, &weights_[row * used]);
  });
}

void ExpertMixer::SortByExpert(int choices, int experts) {
  next_slot_.assign(experts, 0);
  for (int i = 0; i < choices; ++i) ++next_slot_[chosen_[i]];
  batches_.clear();
  for (int expert = 0, slot = 0; expert < experts; ++expert) {
    for (int left = std::exchange(next_slot_[expert], slot); left > 0;) {
      const int slots = DivideUp(left, DivideUp(left, simd::kBandTokens));
      batches_.push_back({expert, slot, slots});
      slot += slots;
      left -= slots;
    }
  }
  for (int i = 0; i < choices; ++i) slot_of_[i] = next_slot_[chosen_[i]]++;
}

simd::MatMulInput ExpertMixer::InputOf(const Batch& batch, Rows slots) const {
  return {slots.Slice(batch.first_slot, batch.slots),
          prepared_ + batch.first_slot * simd::MatMulInput::ScratchBytes(slots.width)};
}

void ExpertMixer::Prepare(InputForms forms, Rows slots) const {
  if (!forms.any()) return;
  pool_.ParallelFor(static_cast<int>(batches_.size()), [&](int index, int) {
    const simd::MatMulInput input = InputOf(batches_[index], slots);
    for (int row = 0; row < input.x.count; ++row) simd_.Prepare(forms, input, row);
  });
}

template <typename Body>
void ExpertMixer::ForEachBand(Rows slots, int outputs, const Body& body) const {
  const int bands = simd::Bands(outputs);
  pool_.ParallelFor(static_cast<int>(batches_.size()) * bands, [&](int task, int) {
    const Batch& batch = batches_[task / bands];
    body(batch, InputOf(batch, slots), task % bands);
  });
}

void ExpertMixer::Mix(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out) {
  const int used = experts.shape.used;
  const Rows wide = {wide_, x.count * used, x.width};
  const Rows hidden = {hidden_, wide.count, experts.shape.hidden};
  Route(scores, experts);
  SortByExpert(wide.count, experts.shape.count);
  pool_.ParallelFor(x.count, [&](int row, int) {
    for (int i = row * used; i < (row + 1) * used; ++i) {
      std::memcpy(wide[slot_of_[i]], x[row], x.width * sizeof(float));
    }
  });

  Prepare(InputForms().Add(*experts.gate.weight).Add(*experts.up.weight), wide);
  ForEachBand(
      wide, hidden.width, [&](const Batch& batch, const simd::MatMulInput& input, int band) {
        const int stored_band = batch.expert * simd::Bands(hidden.width) + band;
        simd::BandSums gate_sums;
        simd::BandSums up_sums;
        simd_.Multiply(*experts.gate.weight, stored_band, input, gate_sums);
        simd_.Multiply(*experts.up.weight, stored_band, input, up_sums);
        const simd::BandGate gate = {&gate_sums, BiasOf(experts.gate, batch.expert, hidden.width),
                                     experts.gating};
        simd_.finish_band(up_sums, band,
                          {experts.up.weight, BiasOf(experts.up, batch.expert, hidden.width),
                           hidden.Slice(batch.first_slot, batch.slots)},
                          gate);
      });

  Prepare(InputForms().Add(*experts.down.weight), hidden);
  ForEachBand(
      hidden, wide.width, [&](const Batch& batch, const simd::MatMulInput& input, int band) {
        simd::BandSums sums;
        simd_.Multiply(*experts.down.weight, batch.expert * simd::Bands(wide.width) + band, input,
                       sums);
        simd_.finish_band(sums, band,
                          {experts.down.weight, BiasOf(experts.down, batch.expert, wide.width),
                           wide.Slice(batch.first_slot, batch.slots)},
                          {});
      });

  pool_.ParallelFor(x.count, [&](int row, int) {
    if (!add) std::fill_n(out[row], out.width, 0.0F);
    for (int i = row * used; i < (row + 1) * used; ++i) {
      const Pointwise add_scaled = {Pointwise::kAddScaled, weights_[i]};
      simd_.map_row(PointwiseOp{out.Slice(row, 1), wide.Slice(slot_of_[i], 1), add_scaled}, 0);
    }
  });
}

}  // namespace ropewalk::kernels::cpu
