// A Gated DeltaNet layer. A block takes one value head of one sequence through its tokens, and a
// thread one column of the state, which lies [key dimension][value dimension].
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
  float slots[kMaxDeltaHeadDim / kWarp];
};

// This thread's column. The inputs of the last taps - 1 tokens follow it, as [token][part].
RW_DEVICE float* ColumnOf(const Params& p, int pages) {
  const StatePool& s = p.states;
  const int unit = p.rule.layer * s.layout.heads + blockIdx.y;
  const int per_page = static_cast<int>(s.page_bytes / s.layout.head_bytes());
  std::byte* page = s.pool + s.pages[pages + unit / per_page] * s.page_bytes;
  return reinterpret_cast<float*>(page + unit % per_page * s.layout.head_bytes()) + Thread();
}

// Also moves the input into the history.
RW_DEVICE float Convolve(const Params& p, float* state, int row, int part) {
  const int dim = p.states.layout.head_dim;
  const int taps = p.states.layout.taps;
  const int column = p.rule.Column(part, blockIdx.y, dim) + Thread();
  float* past = state + (dim + part) * dim;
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
  const auto squares = [&](float x) { return BlockReduce(x * x, Plus(), shared.slots); };
  const float query = Convolve(p, state, row, 0);
  const float key = Convolve(p, state, row, 1);
  const float value = Convolve(p, state, row, 2);
  shared.query[Thread()] = query / sqrtf((squares(query) + kUnitLengthEpsilon) * dim);
  shared.key[Thread()] = key / sqrtf(squares(key) + kUnitLengthEpsilon);
  __syncthreads();

  const float decay = rule.Decay(row, head);
  float recalled = 0;
  for (int k = 0; k < dim; ++k) recalled = fmaf(state[k * dim], shared.key[k], recalled);
  const float change = fmaf(-recalled, decay, value) * rule.Strength(row, head);
  recalled = 0;
  for (int k = 0; k < dim; ++k) {
    state[k * dim] = fmaf(change, shared.key[k], state[k * dim] * decay);
    recalled = fmaf(state[k * dim], shared.query[k], recalled);
  }
  const float normed = recalled / sqrtf(squares(recalled) / dim + rule.epsilon);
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
    float* state = ColumnOf(p, link.to);
    const float* from = link.from < 0 ? nullptr : ColumnOf(p, link.from);
    for (int i = 0; i < floats && from != state; i += dim) state[i] = from != nullptr ? from[i] : 0;
    for (int t = 0; t < link.tokens; ++t) AddToken(p, state, row++, Shared<SharedToken>());
  }
}

}  // namespace

KernelLaunch RunDeltaRule(const DeltaRule& rule, const StatePool& states, int sequences) {
  return {{"delta rule"},         DeltaRuleKernel,      {sequences, states.layout.heads},
          states.layout.head_dim, Params{rule, states}, sizeof(SharedToken)};
}

}  // namespace ropewalk::kernels::cuda::model
