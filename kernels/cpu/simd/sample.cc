// Turns one row of logits into a token, by Gumbel-max. Ties always go to the lowest id.
#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

constexpr float kDropped = -std::numeric_limits<float>::infinity();

// Rows of scores are padded with kDropped to a multiple of 32.
struct ScoreRow {
  float* scores;
  int padded_size;
};

bool Before(const RankedToken& a, const RankedToken& b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token);
}

// Returns whether all logits are finite.
bool CopyLogits(const float* logits, int size, ScoreRow row) {
  auto finite = hn::FirstN(kF32, kLanes);
  for (int i = 0; i < row.padded_size; i += kLanes) {
    const auto real = LanesBelow(i, size);
    const Floats logit = hn::IfThenElseZero(real, hn::Load(kF32, logits + i));
    finite = hn::And(finite, hn::IsFinite(logit));
    hn::Store(hn::IfThenElse(real, logit, hn::Set(kF32, kDropped)), kF32, row.scores + i);
  }
  return hn::AllTrue(kF32, finite);
}

// Calls visit(token) in order for each score above `floor`, which the visitor may raise.
template <typename Visit>
HWY_INLINE void ForEachAbove(ScoreRow row, const float& floor, const Visit& visit) {
  for (int i = 0; i < row.padded_size; i += kLanes) {
    if (hn::AllFalse(kF32, hn::Gt(hn::Load(kF32, row.scores + i), hn::Set(kF32, floor)))) continue;
    for (int token = i; token < i + kLanes; ++token) {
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

// The last of the fewest best tokens that hold `share` of the probability; the best score is 0.
// A histogram stands in for most of a sort.
RankedToken NucleusEnd(ScoreRow row, float share, const SamplerScratch& scratch) {
  constexpr int kBuckets = 1024;
  // A token below this has a mass of 0.
  constexpr float kFloor = -28;
  Weigh(row, 0, scratch.weights);
  const auto mass = [&](int token) {
    return static_cast<int64_t>(scratch.weights[token] * kWholeMass);
  };
  const auto bucket_of = [&](int token) { return static_cast<int>(row.scores[token] * -32); };
  std::array<int64_t, kBuckets> masses{};
  ForEachAbove(row, kFloor, [&](int token) { masses[bucket_of(token)] += mass(token); });
  int64_t total = 0;
  for (const int64_t bucket_mass : masses) total += bucket_mass;

  int64_t wanted = NucleusMass(total, share);
  int bucket = 0;
  for (; masses[bucket] < wanted; ++bucket) wanted -= masses[bucket];
  RankedToken* end = scratch.ranked;
  const float floor = std::max(kFloor, static_cast<float>(bucket + 1) / -32);
  ForEachAbove(row, floor, [&](int token) {
    if (bucket_of(token) == bucket) *end++ = {row.scores[token], token};
  });
  std::sort(scratch.ranked, end, Before);
  const RankedToken* last = scratch.ranked;
  for (; mass(last->token) < wanted; ++last) wanted -= mass(last->token);
  return *last;
}

// The token with the highest score plus noise. The logarithms are taken only where a cheap upper
// bound on the noise leaves a token a chance, which changes no result.
int32_t Draw(ScoreRow row, const SampleTask& task) {
  constexpr int kBatch = 32 * 4;
  double best = kDropped;
  int32_t best_token = 0;
  for (int first = 0; first < row.padded_size; first += kBatch) {
    const ScoreRow batch = {row.scores + first, HWY_MIN(kBatch, row.padded_size - first)};
    Floats max = hn::Set(kF32, kDropped);
    for (int i = 0; i < batch.padded_size; i += kLanes) {
      max = hn::Max(max, hn::Load(kF32, batch.scores + i));
    }
    // The best score is 0, so the winner is above the least noise.
    const float to_beat = std::max(static_cast<float>(best), kLeastNoise);
    if (hn::GetLane(hn::MaxOfLanes(kF32, max)) + kMostNoise < to_beat) continue;

    alignas(64) uint32_t noise[kBatch];
    for (uint32_t i = 0; i < kBatch / 4; ++i) {
      const PhiloxWords words = TokenNoise(task, first / 4 + i);
      noise[4 * i] = words.w0;
      noise[4 * i + 1] = words.w1;
      noise[4 * i + 2] = words.w2;
      noise[4 * i + 3] = words.w3;
    }
    alignas(64) float bounds[kBatch];
    for (int i = 0; i < batch.padded_size; i += kLanes) {
      // noise <= -log(1 - u), which the exponent of 1 - u bounds in turn.
      const Words rest = hn::ShiftRight<1>(hn::Not(hn::Load(kU32, noise + i)));
      const Floats rounded = hn::ConvertTo(kF32, hn::BitCast(kI32, rest));
      const Floats exponent = hn::ConvertTo(kF32, hn::ShiftRight<23>(hn::BitCast(kI32, rounded)));
      const Floats bound =
          hn::NegMulAdd(exponent, hn::Set(kF32, kLn2), hn::Set(kF32, 158.1 * kLn2));
      hn::Store(hn::Add(hn::Load(kF32, batch.scores + i), bound), kF32, bounds + i);
    }
    ForEachAbove({bounds, batch.padded_size}, to_beat, [&](int i) {
      const double noisy = batch.scores[i] + Gumbel(noise[i]);
      if (noisy <= best) return;
      best = noisy;
      best_token = first + i;
    });
  }
  return best_token;
}

int32_t Choose(ScoreRow row, int size, const SampleTask& task, const SamplerScratch& scratch) {
  for (const LogitEdit& edit : task.edits) {
    row.scores[edit.token] = Edited(row.scores[edit.token], edit, task.repetition_penalty);
  }
  if (!task.allowed.empty()) DropUnless(row, task.allowed);
  const RankedToken best = Best(row);
  if (task.temperature == 0) return best.token;
  if (task.top_k > 0 && task.top_k < size) {
    DropAfter(row, scratch.ranked[Rank(row, task.top_k, scratch.ranked) - 1]);
  }
  for (int i = 0; i < row.padded_size; ++i) {
    row.scores[i] = (row.scores[i] - best.score) / task.temperature;
  }
  if (task.top_p < 1) DropAfter(row, NucleusEnd(row, task.top_p, scratch));
  if (task.min_p > 0) DropAfter(row, {static_cast<float>(PortableLog(task.min_p)), size});
  return Draw(row, task);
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
