// Turns one row of logits into a token, by Gumbel-max. Ties always go to the lowest id.
#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/token_noise.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

constexpr float kDropped = -std::numeric_limits<float>::infinity();

// Rows of scores are padded with kDropped to a multiple of 32.
struct ScoreRow {
  float* scores;
  int padded_size;
};

// How scores become log-probabilities, but for a constant. The best one becomes 0.
struct Tempering {
  float best = 0;
  float temperature = 1;

  float operator()(float score) const { return (score - best) / temperature; }
};

bool Before(const RankedToken& a, const RankedToken& b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token);
}

// Returns whether all logits are finite.
bool CopyLogits(const float* logits, int size, ScoreRow row) {
  // Compared as integers, so that a NaN wins.
  Ints largest = hn::Zero(kI32);
  const auto copy = [&](int i, Floats logit) RW_INLINE_LAMBDA {
    largest = hn::Max(largest, hn::BitCast(kI32, hn::Abs(logit)));
    hn::Store(logit, kF32, row.scores + i);
  };
  int i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    PrefetchFar(reinterpret_cast<const char*>(logits + i) + kPrefetchBytes);
    copy(i, hn::Load(kF32, logits + i));
  }
  if (i < size) copy(i, hn::IfThenElseZero(LanesBelow(i, size), hn::Load(kF32, logits + i)));
  std::fill(row.scores + size, row.scores + row.padded_size, kDropped);
  return hn::GetLane(hn::MaxOfLanes(kI32, largest)) <= std::bit_cast<int32_t>(FLT_MAX);
}

// Calls visit(token) in order for each score above `floor`, which the visitor may raise.
template <typename Visit>
HWY_INLINE void ForEachAbove(ScoreRow row, const float& floor, const Visit& visit) {
  for (int first = 0; first < row.padded_size; first += 32) {
    uint32_t above = 0;
    RW_UNROLL
    for (int i = 0; i < 32; i += kLanes) {
      uint8_t bits[8] = {};
      const Floats score = hn::Load(kF32, row.scores + first + i);
      hn::StoreMaskBits(kF32, hn::Gt(score, hn::Set(kF32, floor)), bits);
      above |= (bits[0] | uint32_t{bits[1]} << 8) << i;
    }
    for (; above != 0; above &= above - 1) {
      const int token = first + std::countr_zero(above);
      if (row.scores[token] > floor) visit(token);
    }
  }
}

RankedToken Best(ScoreRow row) {
  RankedToken best = {kDropped, 0};
  ForEachAbove(row, best.score, [&](int token) { best = {row.scores[token], token}; });
  return best;
}

// Leaves the best `count` tokens in `ranked`, best first, and returns how many there were.
int Rank(ScoreRow row, int count, RankedToken* ranked) {
  float floor = kDropped;
  int size = 0;
  ForEachAbove(row, floor, [&](int token) {
    if (size == count) std::pop_heap(ranked, ranked + size--, Before);
    ranked[size++] = {row.scores[token], token};
    std::push_heap(ranked, ranked + size, Before);
    if (size == count) floor = ranked[0].score;
  });
  std::sort_heap(ranked, ranked + size, Before);
  return size;
}

// Returns the sum of e^(score - max), and leaves the terms in `weights`.
float Weigh(ScoreRow row, float max, float* weights) {
  return LaneSum::Over(row.padded_size, [&](int i) RW_INLINE_LAMBDA {
    const Floats weight = Exp(hn::Sub(hn::Load(kF32, row.scores + i), hn::Set(kF32, max)));
    hn::Store(weight, kF32, weights + i);
    return weight;
  });
}

void DropUnless(ScoreRow row, std::span<const uint32_t> allowed) {
  const Words lane_bits = hn::Shl(hn::Set(kU32, 1), hn::Iota(kU32, 0));
  for (int i = 0; i < row.padded_size; i += kLanes) {
    const Words bits = hn::And(hn::Set(kU32, allowed[i / 32] >> (i % 32)), lane_bits);
    const auto stays = hn::RebindMask(kF32, hn::Eq(bits, lane_bits));
    hn::Store(hn::IfThenElse(stays, hn::Load(kF32, row.scores + i), hn::Set(kF32, kDropped)), kF32,
              row.scores + i);
  }
}

// Drops every token that ranks after `last`.
void DropAfter(ScoreRow row, RankedToken last) {
  const Floats bound = hn::Set(kF32, last.score);
  for (int i = 0; i < row.padded_size; i += kLanes) {
    const Floats score = hn::Load(kF32, row.scores + i);
    const auto tied = hn::And(hn::Eq(score, bound), LanesBelow(i, last.token + 1));
    hn::Store(hn::IfThenElse(hn::Or(hn::Gt(score, bound), tied), score, hn::Set(kF32, kDropped)),
              kF32, row.scores + i);
  }
}

int64_t MassOf(float weight) { return static_cast<int64_t>(weight * kWholeMass); }

// The sum of the weights' masses. A mass is added in two halves of 20 bits.
int64_t TotalMass(const float* weights, int padded_size) {
  constexpr int kHalfBits = 20;
  constexpr int kRun = 1024;  // so that a sum of halves fits 32 bits
  static_assert(kWholeMass == int64_t{1} << 2 * kHalfBits);
  const Floats half = hn::Set(kF32, 1 << kHalfBits);
  int64_t total = 0;
  for (int first = 0; first < padded_size; first += kRun) {
    Ints highs = hn::Zero(kI32);
    Ints lows = hn::Zero(kI32);
    for (int i = first; i < HWY_MIN(first + kRun, padded_size); i += kLanes) {
      const Floats scaled = hn::Mul(hn::Load(kF32, weights + i), half);
      const Floats high = hn::Trunc(scaled);
      highs = hn::Add(highs, hn::ConvertTo(kI32, high));
      lows = hn::Add(lows, hn::ConvertTo(kI32, hn::Mul(hn::Sub(scaled, high), half)));
    }
    total += (int64_t{hn::GetLane(hn::SumOfLanes(kI32, highs))} << kHalfBits) +
             hn::GetLane(hn::SumOfLanes(kI32, lows));
  }
  return total;
}

// The last of the fewest best tokens that hold `share` of the probability; the best score is 0.
// A histogram stands in for most of a sort.
RankedToken NucleusEnd(ScoreRow row, float share, const SamplerScratch& scratch) {
  constexpr int kBuckets = 1024;
  Weigh(row, 0, scratch.weights);
  const auto mass = [&](int token) { return MassOf(scratch.weights[token]); };
  const auto bucket_of = [&](int token) { return static_cast<int>(row.scores[token] * -32); };
  const int64_t total = TotalMass(scratch.weights, row.padded_size);
  int64_t wanted = NucleusMass(total, share);
  // The tokens below this cannot together hold more than is left out, so none of them is wanted.
  // The 0.1 is for rounding, and under -28 a token has no mass.
  const double spare = static_cast<double>(total - wanted + 1) / kWholeMass / row.padded_size;
  const float least = std::max(static_cast<float>(PortableLog(spare) - 0.1), -28.0F);
  std::array<int64_t, kBuckets> masses{};
  ForEachAbove(row, least, [&](int token) { masses[bucket_of(token)] += mass(token); });

  int bucket = 0;
  for (; masses[bucket] < wanted; ++bucket) wanted -= masses[bucket];
  RankedToken* end = scratch.ranked;
  const float floor = std::max(least, static_cast<float>(bucket + 1) / -32);
  ForEachAbove(row, floor, [&](int token) {
    if (bucket_of(token) == bucket) *end++ = {row.scores[token], token};
  });
  std::sort(scratch.ranked, end, Before);
  const RankedToken* last = scratch.ranked;
  for (; mass(last->token) < wanted; ++last) wanted -= mass(last->token);
  return *last;
}

// Tempers the top_k best tokens, cuts them to top_p, and drops all others. They are usually few, so
// the work is done on a list.
void KeepTopK(ScoreRow row, const SampleTask& task, RankedToken* ranked) {
  std::span kept(ranked, Rank(row, task.top_k, ranked));
  const Tempering tempered = {kept[0].score, task.temperature};
  for (RankedToken& token : kept) token.score = tempered(token.score);
  if (task.top_p < 1) {
    std::ranges::sort(kept, Before);  // rounding may have made ties
    const auto mass = [](const RankedToken& token) RW_INLINE_LAMBDA {
      return MassOf(hn::GetLane(Exp(hn::Set(kF32, token.score))));
    };
    int64_t total = 0;
    for (const RankedToken& token : kept) total += mass(token);
    size_t count = 0;
    for (int64_t wanted = NucleusMass(total, task.top_p); wanted > 0; ++count) {
      wanted -= mass(kept[count]);
    }
    kept = kept.first(count);
  }
  std::fill_n(row.scores, row.padded_size, kDropped);
  for (const RankedToken& token : kept) row.scores[token.token] = token.score;
}

// More than Gumbel(bits), by 0.06 at least. The noise is below -log(1 - u), and a float's bits,
// read as an integer, are a little below its logarithm.
HWY_INLINE Floats NoiseBound(Words bits) {
  const Floats rest = hn::ConvertTo(kF32, hn::BitCast(kI32, hn::ShiftRight<1>(hn::Not(bits))));
  return hn::NegMulAdd(hn::ConvertTo(kF32, hn::BitCast(kI32, rest)), hn::Set(kF32, kLn2 * 0x1p-23),
                       hn::Set(kF32, 158.1 * kLn2));
}

// The token with the highest tempered score plus noise. The division and the logarithms are done
// only where a cheap upper bound leaves a token a chance, which changes no result.
int32_t Draw(ScoreRow row, Tempering tempered, const SampleTask& task) {
  constexpr int kBatch = HWY_MAX(NoiseSource::kTokens, 32);
  const NoiseSource source(task);
  const Floats inverse = hn::Set(kF32, std::min(1 / tempered.temperature, FLT_MAX));
  const auto rough = [&](Floats score, Floats noise) RW_INLINE_LAMBDA {
    return hn::MulAdd(hn::Sub(score, hn::Set(kF32, tempered.best)), inverse, noise);
  };
  double best = kDropped;
  int32_t best_token = 0;
  // The best score is 0, so the winner is above the least noise.
  float to_beat = kLeastNoise;
  const auto draw_among = [&](int first, int size) RW_INLINE_LAMBDA {
    const float* scores = row.scores + first;
    Floats max = hn::Set(kF32, kDropped);
    for (int i = 0; i < size; i += kLanes) max = hn::Max(max, hn::Load(kF32, scores + i));
    const Floats most = rough(max, hn::Set(kF32, kMostNoise));
    if (hn::AllFalse(kF32, hn::Gt(most, hn::Set(kF32, to_beat)))) return;

    alignas(64) uint32_t noise[kBatch];
    for (int i = 0; i < kBatch; i += NoiseSource::kTokens) source.Fill(first + i, noise + i);
    alignas(64) float bounds[kBatch];
    for (int i = 0; i < size; i += kLanes) {
      const Floats bound = rough(hn::Load(kF32, scores + i), NoiseBound(hn::Load(kU32, noise + i)));
      hn::Store(bound, kF32, bounds + i);
    }
    ForEachAbove({bounds, size}, to_beat, [&](int i) {
      const double noisy = tempered(scores[i]) + Gumbel(noise[i]);
      if (noisy <= best) return;
      best = noisy;
      best_token = first + i;
      to_beat = std::max(to_beat, static_cast<float>(best));
    });
  };
  const int whole = row.padded_size / kBatch * kBatch;
  for (int first = 0; first < whole; first += kBatch) draw_among(first, kBatch);
  draw_among(whole, row.padded_size - whole);
  return best_token;
}

int32_t Choose(ScoreRow row, int size, const SampleTask& task, const SamplerScratch& scratch) {
  for (const LogitEdit& edit : task.edits) {
    row.scores[edit.token] = Edited(row.scores[edit.token], edit, task.repetition_penalty);
  }
  if (!task.allowed.empty()) DropUnless(row, task.allowed);
  if (task.temperature == 0) return Best(row).token;
  if (task.top_k > 0 && task.top_k < size) {
    KeepTopK(row, task, scratch.ranked);
  } else {
    const Tempering tempered = {Best(row).score, task.temperature};
    if (task.top_p >= 1 && task.min_p <= 0) return Draw(row, tempered, task);
    for (int i = 0; i < row.padded_size; ++i) row.scores[i] = tempered(row.scores[i]);
    if (task.top_p < 1) DropAfter(row, NucleusEnd(row, task.top_p, scratch));
  }
  if (task.min_p > 0) DropAfter(row, {static_cast<float>(PortableLog(task.min_p)), size});
  return Draw(row, {}, task);
}

}  // namespace

SampleResult Sample(const float* logits, int vocab_size, const SampleTask& task,
                    const SamplerScratch& scratch) {
  const ScoreRow row = {scratch.scores, static_cast<int>(Rows::Stride(vocab_size))};
  SampleResult result;
  result.finite = CopyLogits(logits, vocab_size, row);
  if (!result.finite) return result;

  double log_total = 0;
  if (task.logprobs) {
    const float max = Best(row).score;
    log_total = max + PortableLog(Weigh(row, max, scratch.weights));
    if (task.top_tokens > 0) Rank(row, task.top_tokens, scratch.ranked);
    for (int i = 0; i < task.top_tokens; ++i) {
      result.top_tokens[i] = scratch.ranked[i].token;
      result.top_logprobs[i] = static_cast<float>(scratch.ranked[i].score - log_total);
    }
  }
  result.token = task.given_token >= 0 ? task.given_token : Choose(row, vocab_size, task, scratch);
  if (task.logprobs) result.logprob = static_cast<float>(logits[result.token] - log_total);
  return result;
}

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
