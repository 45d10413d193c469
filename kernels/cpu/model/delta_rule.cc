// One value head of a Gated DeltaNet layer. A lane is an output, and a strip of the state stays in
// the first-level cache.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/sums.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kStrip = 32;
constexpr int kStripVectors = kStrip / kLanes;
constexpr int kBatchTokens = 16;

struct alignas(64) Token {
  float parts[3][kMaxDeltaHeadDim];  // query, key and value
  float decay, strength;
};

struct Head {
  const DeltaRule& rule;
  int index, dim, taps;
  float* state;

  // The inputs of the last taps - 1 tokens: [token][part][dimension].
  float* history() const { return state + dim * dim; }
};

HWY_INLINE void Scale(float* x, int size, float factor) {
  for (int i = 0; i < size; i += kLanes) {
    hn::Store(hn::Mul(hn::Load(kF32, x + i), hn::Set(kF32, factor)), kF32, x + i);
  }
}

HWY_INLINE float SumOfSquares(const float* x, int size) {
  return LongSum::Over(size, [&](int i) RW_INLINE_LAMBDA {
    return hn::Mul(hn::Load(kF32, x + i), hn::Load(kF32, x + i));
  });
}

// Also moves the token into the history.
HWY_INLINE void Prepare(const Head& head, int row, Token& token) {
  const DeltaRule& rule = head.rule;
  for (int part = 0; part < 3; ++part) {
    const int column = rule.Column(part, head.index, head.dim);
    for (int i = 0; i < head.dim; i += kLanes) {
      float* past = head.history() + part * head.dim + i;
      Floats sum = hn::Zero(kF32);
      for (int tap = 0; tap < head.taps; ++tap, past += 3 * head.dim) {
        const Floats input =
            hn::Load(kF32, tap + 1 < head.taps ? past : rule.mixed[row] + column + i);
        sum =
            hn::MulAdd(hn::Load(kF32, rule.taps + tap * rule.mixed.width + column + i), input, sum);
        if (tap > 0) hn::Store(input, kF32, past - 3 * head.dim);
      }
      hn::Store(TimesSigmoid(sum, sum), kF32, token.parts[part] + i);
    }
  }
  for (int part = 0; part < 2; ++part) {
    const float squares = SumOfSquares(token.parts[part], head.dim) + kUnitLengthEpsilon;
    Scale(token.parts[part], head.dim, 1 / std::sqrt(squares * (part == 0 ? head.dim : 1)));
  }
  token.decay = rule.Decay(row, head.index);
  token.strength = rule.Strength(row, head.index);
}

// Sums over key dimensions take the even ones and the odd ones apart, to have two chains in flight.
template <typename Term>
HWY_INLINE void SumOverKeys(int dim, Floats (&total)[kStripVectors], const Term& term) {
  Floats sums[2][kStripVectors];
  RW_UNROLL
  for (int i = 0; i < 2 * kStripVectors; ++i) sums[i % 2][i / 2] = hn::Zero(kF32);
  for (int k = 0; k < dim; k += 2) {
    RW_UNROLL
    for (int i = 0; i < 2 * kStripVectors; ++i) {
      Floats& sum = sums[i / kStripVectors][i % kStripVectors];
      sum = term(k + i / kStripVectors, i % kStripVectors, sum);
    }
  }
  RW_UNROLL
  for (int v = 0; v < kStripVectors; ++v) total[v] = hn::Add(sums[0][v], sums[1][v]);
}

HWY_INLINE void UpdateStrip(float* HWY_RESTRICT strip, int dim, int first, const Token& token,
                            float* HWY_RESTRICT out) {
  const auto& [query, key, value] = token.parts;
  const float* queries = query;
  const float* keys = key;
  const Floats decay = hn::Set(kF32, token.decay);
  Floats change[kStripVectors];
  SumOverKeys(dim, change, [&](int k, int v, Floats sum) RW_INLINE_LAMBDA {
    return hn::MulAdd(hn::Load(kF32, strip + k * kStrip + v * kLanes), hn::Set(kF32, keys[k]), sum);
  });
  RW_UNROLL
  for (int v = 0; v < kStripVectors; ++v) {
    const Floats error =
        hn::NegMulAdd(change[v], decay, hn::Load(kF32, value + first + v * kLanes));
    change[v] = hn::Mul(error, hn::Set(kF32, token.strength));
  }
  Floats recalled[kStripVectors];
  SumOverKeys(dim, recalled, [&](int k, int v, Floats sum) RW_INLINE_LAMBDA {
    float* cell = strip + k * kStrip + v * kLanes;
    const Floats updated =
        hn::MulAdd(change[v], hn::Set(kF32, keys[k]), hn::Mul(hn::Load(kF32, cell), decay));
    hn::Store(updated, kF32, cell);
    return hn::MulAdd(updated, hn::Set(kF32, queries[k]), sum);
  });
  RW_UNROLL
  for (int v = 0; v < kStripVectors; ++v) hn::Store(recalled[v], kF32, out + first + v * kLanes);
}

HWY_INLINE void NormalizeAndGate(const Head& head, int row) {
  const DeltaRule& rule = head.rule;
  float* out = rule.out[row] + head.index * head.dim;
  const float mean = SumOfSquares(out, head.dim) / static_cast<float>(head.dim);
  const Floats scale = hn::Set(kF32, 1 / std::sqrt(mean + rule.epsilon));
  for (int i = 0; i < head.dim; i += kLanes) {
    const Floats gate = hn::Load(kF32, rule.gate[row] + head.index * head.dim + i);
    const Floats normed =
        hn::Mul(hn::Mul(hn::Load(kF32, out + i), scale), hn::Load(kF32, rule.norm + i));
    hn::Store(hn::Mul(normed, TimesSigmoid(gate, gate)), kF32, out + i);
  }
}

void AddTokens(const Head& head, int first_row, int count) {
  Token tokens[kBatchTokens];
  for (int t = 0; t < count; ++t) Prepare(head, first_row + t, tokens[t]);
  for (int first = 0; first < head.dim; first += kStrip) {
    for (int t = 0; t < count; ++t) {
      UpdateStrip(head.state + first * head.dim, head.dim, first, tokens[t],
                  head.rule.out[first_row + t] + head.index * head.dim);
    }
  }
  for (int t = 0; t < count; ++t) NormalizeAndGate(head, first_row + t);
}

}  // namespace

void RunDeltaRule(const KvView& kv, const StepSequence& sequence, const DeltaRule& rule, int head) {
  const StateLayout& layout = kv.layout.state;
  int row = sequence.first_row;
  for (const StateRun& run : sequence.states) {
    float* state = kv.HeadState(run.to, rule.layer, head);
    if (run.from == nullptr) {
      std::memset(state, 0, layout.head_bytes());
    } else if (const float* from = kv.HeadState(run.from, rule.layer, head); from != state) {
      std::memcpy(state, from, layout.head_bytes());
    }
    for (const int end = row + run.tokens; row < end;) {
      const int count = std::min(kBatchTokens, end - row);
      AddTokens({rule, head, layout.head_dim, layout.taps, state}, row, count);
      row += count;
    }
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
