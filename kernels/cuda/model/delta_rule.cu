// A Gated DeltaNet layer. A block takes one value head of one sequence through its tokens, and a
// thread one column of the state.
#include "kernels/cuda/model/epilogue.h"

namespace ropewalk::kernels::cuda::model {
namespace {

struct Params {
  DeltaRule rule;
  StatePool states;
  bool operator==(const Params&) const = default;
};

struct SharedToken {
  float query[kMaxDeltaHeadDim], key[kMaxDeltaHeadDim];
  LongSumSlots slots;
};

RW_DEVICE float* StateOf(const Params& p, int pages) {
  const StatePool& s = p.states;
  const int unit = p.rule.layer * s.layout.heads + blockIdx.y;
  const int per_page = static_cast<int>(s.page_bytes / s.layout.head_bytes());
  std::byte* page = s.pool + s.pages[pages + unit / per_page] * s.page_bytes;
  return reinterpret_cast<float*>(page + unit % per_page * s.layout.head_bytes());
}

// Also moves the input into the history.
RW_DEVICE float Convolve(const Params& p, float* state, int row, int part) {
  const int dim = p.states.layout.head_dim;
  const int taps = p.states.layout.taps;
  const int column = p.rule.Column(part, blockIdx.y, dim) + Thread();
  float* past = state + (dim + part) * dim + Thread();
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap, past += 3 * dim) {
    const float input = tap + 1 < taps ? *past : p.rule.mixed[row][column];
    sum = fmaf(p.rule.taps[tap * p.rule.mixed.width + column], input, sum);
    if (tap > 0) past[-3 * dim] = input;
  }
  return TimesSigmoid(sum, sum);
}

RW_DEVICE void AddToken(const Params& p, float* state, int row, SharedToken& shared) {
  const DeltaRule& rule = p.rule;
  const int dim = p.states.layout.head_dim;
  const int head = blockIdx.y;
  const auto squares = [&](float x) { return LongSum(x * x, shared.slots); };
  const float query = Convolve(p, state, row, 0);
  const float key = Convolve(p, state, row, 1);
  const float value = Convolve(p, state, row, 2);
  shared.query[Thread()] = query * (1 / sqrtf((squares(query) + kUnitLengthEpsilon) * dim));
  shared.key[Thread()] = key * (1 / sqrtf(squares(key) + kUnitLengthEpsilon));
  __syncthreads();

  const float decay = rule.Decay(row, head);
  float* column = state + Warp() * kWarp * dim + Lane();
  // Even and odd key dimensions are summed apart.
  const auto sum_over_keys = [&](const auto& add) {
    float even = 0;
    float odd = 0;
    for (int k = 0; k < dim; k += 2) {
      even = add(k, column[k * kWarp], even);
      odd = add(k + 1, column[(k + 1) * kWarp], odd);
    }
    return even + odd;
  };
  const float known =
      sum_over_keys([&](int k, float cell, float sum) { return fmaf(cell, shared.key[k], sum); });
  const float change = fmaf(-known, decay, value) * rule.Strength(row, head);
  const float recalled = sum_over_keys([&](int k, float& cell, float sum) {
    cell = fmaf(change, shared.key[k], cell * decay);
    return fmaf(cell, shared.query[k], sum);
  });
  const float normed = recalled * (1 / sqrtf(squares(recalled) / dim + rule.epsilon));
  const float gate = rule.gate[row][head * dim + Thread()];
  rule.out[row][head * dim + Thread()] = normed * rule.norm[Thread()] * TimesSigmoid(gate, gate);
}

__global__ void __launch_bounds__(kMaxDeltaHeadDim, 1) DeltaRuleKernel(Params p) {
  const StateChain chain = p.states.chains[blockIdx.x];
  const int dim = p.states.layout.head_dim;
  const int floats = static_cast<int>(p.states.layout.head_bytes() / sizeof(float));
  int row = chain.first_row;
  for (int index = chain.first_link; index < chain.end_link; ++index) {
    const StateLink link = p.states.links[index];
    float* state = StateOf(p, link.to);
    const float* from = link.from < 0 ? nullptr : StateOf(p, link.from);
    for (int i = Thread(); i < floats && from != state; i += dim) {
      state[i] = from != nullptr ? from[i] : 0;
    }
    __syncthreads();
    for (int t = 0; t < link.tokens; ++t) AddToken(p, state, row++, Shared<SharedToken>());
  }
}

}  // namespace

KernelLaunch RunDeltaRule(const DeltaRule& rule, const StatePool& states, int sequences) {
  return {{"delta rule"},         DeltaRuleKernel,      {sequences, states.layout.heads},
          states.layout.head_dim, Params{rule, states}, sizeof(SharedToken)};
}

}  // namespace ropewalk::kernels::cuda::model
