// Turns one row of logits into a token, by Gumbel-max. Ties always go to the lowest id.
#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cstdint>
#include <span>

#include "kernels/cpu/model/group_noise.h"
#include "kernels/cpu/model/scores.h"
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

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
bool CopyLogits(const float* logits, int size, Scores& row) {
  // Compared as integers, so that a NaN wins.
  Ints largest = hn::Zero(kI32);
  row.Fill([&](int i) RW_INLINE_LAMBDA {
    PrefetchFar(reinterpret_cast<const char*>(logits + i) + kPrefetchBytes);
    Floats logit = hn::Load(kF32, logits + i);
    Floats magnitude = hn::Abs(logit);
    if (HWY_UNLIKELY(i + kLanes > size)) {
      magnitude = hn::IfThenElseZero(LanesBelow(i, size), magnitude);
      logit = hn::IfThenElse(LanesBelow(i, size), logit, hn::Set(kF32, kDropped));
    }
    largest = hn::Max(largest, hn::BitCast(kI32, magnitude));
    return logit;
  });
  return hn::GetLane(hn::MaxOfLanes(kI32, largest)) <= std::bit_cast<int32_t>(FLT_MAX);
}

// Leaves the best `count` tokens in `ranked`, best first, and returns how many there were.
int Rank(const Scores& row, int count, RankedToken* ranked) {
  float floor = kDropped;
  int size = 0;
  row.ForEachTokenAbove(floor, [&](int token) {
    if (size == count) std::pop_heap(ranked, ranked + size--, Before);
    ranked[size++] = {row[token], token};
    std::push_heap(ranked, ranked + size, Before);
    if (size == count) floor = ranked[0].score;
  });
  std::sort_heap(ranked, ranked + size, Before);
  return size;
}

void DropUnless(Scores& row, std::span<const uint32_t> allowed) {
  const Words lane_bits = hn::Shl(hn::Set(kU32, 1), hn::Iota(kU32, 0));
  row.Fill([&](int i) RW_INLINE_LAMBDA {
    const Words bits = hn::And(hn::Set(kU32, allowed[i / 32] >> (i % 32)), lane_bits);
    const auto stays = hn::RebindMask(kF32, hn::Eq(bits, lane_bits));
    return hn::IfThenElse(stays, row.From(i), hn::Set(kF32, kDropped));
  });
}

// Drops every token that ranks after `last`.
void DropAfter(Scores& row, RankedToken last) {
  const Floats bound = hn::Set(kF32, last.score);
  row.Fill([&](int i) RW_INLINE_LAMBDA {
    const Floats score = row.From(i);
    const auto tied = hn::And(hn::Eq(score, bound), LanesBelow(i, last.token + 1));
    return hn::IfThenElse(hn::Or(hn::Gt(score, bound), tied), score, hn::Set(kF32, kDropped));
  });
}

void Temper(Scores& row, float temperature) {
  const Floats best = hn::Set(kF32, row.Best().score);
  row.Fill([&](int i) RW_INLINE_LAMBDA {
    return hn::Div(hn::Sub(row.From(i), best), hn::Set(kF32, temperature));
  });
}

int64_t MassOf(float weight) { return static_cast<int64_t>(weight * kWholeMass); }

// Leaves each e^(score - max) in `weights`, and returns the sum of their masses. A mass is added in
// two halves of 20 bits.
int64_t Weigh(const Scores& row, float max, float* weights) {
  const int padded_size = row.padded_size();
  constexpr int kHalfBits = 20;
  constexpr int kRun = 1024;  // so that a sum of halves fits 32 bits
  static_assert(kWholeMass == int64_t{1} << 2 * kHalfBits);
  const Floats half = hn::Set(kF32, 1 << kHalfBits);
  int64_t total = 0;
  for (int first = 0; first < padded_size; first += kRun) {
    const int end = HWY_MIN(first + kRun, padded_size);
    for (int i = first; i < end; i += kLanes) {
      hn::Store(Exp(hn::Sub(row.From(i), hn::Set(kF32, max))), kF32, weights + i);
    }
    Ints highs = hn::Zero(kI32);
    Ints lows = hn::Zero(kI32);
    for (int i = first; i < end; i += kLanes) {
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
RankedToken NucleusEnd(const Scores& row, float share, const SamplerScratch& scratch) {
  constexpr int kBuckets = 1024;
  const auto mass = [&](int token) { return MassOf(scratch.weights[token]); };
  const auto bucket_of = [&](int token) { return static_cast<int>(row[token] * -32); };
  const int64_t total = Weigh(row, 0, scratch.weights);
  int64_t wanted = NucleusMass(total, share);
  // The tokens below this cannot together hold more than is left out, so none of them is wanted.
  // The 0.1 is for rounding, and under -28 a token has no mass.
  const double spare = static_cast<double>(total - wanted + 1) / kWholeMass / row.padded_size();
  const float least = std::max(static_cast<float>(PortableLog(spare) - 0.1), -28.0F);
  std::array<int64_t, kBuckets> masses{};
  row.ForEachTokenAbove(least, [&](int token) { masses[bucket_of(token)] += mass(token); });

  int bucket = 0;
  for (; masses[bucket] < wanted; ++bucket) wanted -= masses[bucket];
  RankedToken* end = scratch.ranked;
  const float floor = std::max(least, static_cast<float>(bucket + 1) / -32);
  row.ForEachTokenAbove(floor, [&](int token) {
    if (bucket_of(token) == bucket) *end++ = {row[token], token};
  });
  std::sort(scratch.ranked, end, Before);
  const RankedToken* last = scratch.ranked;
  for (; mass(last->token) < wanted; ++last) wanted -= mass(last->token);
  return *last;
}

// Tempers the top_k best tokens, cuts them to top_p, and drops all others. They are usually few, so
// the work is done on a list.
void KeepTopK(Scores& row, const SampleTask& task, RankedToken* ranked) {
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
  row.Fill([](int) RW_INLINE_LAMBDA { return hn::Set(kF32, kDropped); });
  for (const RankedToken& token : kept) row.Set(token.token, token.score);
}

// The token with the highest tempered score plus noise. A group, and then a token, is looked at
// only if a cheap upper bound leaves it a chance, which changes no result.
int32_t Draw(const Scores& row, float temperature, const SampleTask& task) {
  const RankedToken favourite = row.Best();
  const Tempering tempered = {favourite.score, temperature};
  const Floats inverse = hn::Set(kF32, std::min(1 / temperature, FLT_MAX));
  const auto rough = [&](Floats score, Floats noise) RW_INLINE_LAMBDA {
    return hn::MulAdd(hn::Sub(score, hn::Set(kF32, tempered.best)), inverse, noise);
  };
  double best = kDropped;
  int32_t best_token = favourite.token;
  // The favourite's tempered score is 0.
  auto to_beat = static_cast<float>(TokenNoise(task, favourite.token));

  const auto draw_in_group = [&](int group, uint32_t group_bits) {
    const int first = group * kNoiseGroup;
    const Floats most_noise = hn::Set(kF32, GroupNoiseBound(group_bits));
    alignas(64) float bounds[kNoiseGroup];
    for (int i = 0; i < kNoiseGroup; i += kLanes) {
      hn::Store(rough(row.From(first + i), most_noise), kF32, bounds + i);
    }
    ForEachAbove(bounds, kNoiseGroup, to_beat, [&](int i) {
      const int token = first + i;
      const float score = tempered(row[token]);
      const uint32_t bits = NoiseBits(task, NoiseOf::kToken, token);
      if (!LeadsGroup(token, group_bits) && score + FollowerNoiseBound(bits) <= to_beat) return;
      const double noisy = score + Gumbel(token, group_bits, bits);
      if (noisy <= best) return;
      best = noisy;
      best_token = token;
      to_beat = std::max(to_beat, static_cast<float>(best));
    });
  };

  constexpr int kBatch = HWY_MAX(GroupNoise::kGroups, 32);
  const GroupNoise noise(task);
  for (int first = 0; first < row.padded_groups(); first += kBatch) {
    const int size = HWY_MIN(kBatch, row.padded_groups() - first);
    alignas(64) uint32_t bits[kBatch];
    for (int i = 0; i < kBatch; i += GroupNoise::kGroups) noise.Fill(first + i, bits + i);
    alignas(64) float bounds[kBatch];
    for (int i = 0; i < size; i += kLanes) {
      const Floats most_noise = GroupNoise::Bound(hn::Load(kU32, bits + i));
      hn::Store(rough(hn::Load(kF32, row.maxima() + first + i), most_noise), kF32, bounds + i);
    }
    ForEachAbove(bounds, size, to_beat, [&](int i) { draw_in_group(first + i, bits[i]); });
  }
  return best_token;
}

int32_t Choose(Scores& row, int size, const SampleTask& task, const SamplerScratch& scratch) {
  for (const LogitEdit& edit : task.edits) {
    row.Set(edit.token, Edited(row[edit.token], edit, task.repetition_penalty));
  }
  if (!task.allowed.empty()) DropUnless(row, task.allowed);
  if (task.temperature == 0) return row.Best().token;
  if (task.top_k > 0 && task.top_k < size) {
    KeepTopK(row, task, scratch.ranked);
  } else {
    if (task.top_p >= 1 && task.min_p <= 0) return Draw(row, task.temperature, task);
    Temper(row, task.temperature);
    if (task.top_p < 1) DropAfter(row, NucleusEnd(row, task.top_p, scratch));
  }
  if (task.min_p > 0) DropAfter(row, {static_cast<float>(PortableLog(task.min_p)), size});
  return Draw(row, 1, task);
}

}  // namespace

SampleResult Sample(const float* logits, int vocab_size, const SampleTask& task,
                    const SamplerScratch& scratch) {
  Scores row(vocab_size, scratch);
  SampleResult result;
  result.finite = CopyLogits(logits, vocab_size, row);
  if (!result.finite) return result;

  double log_total = 0;
  if (task.logprobs) {
    const float max = row.Best().score;
    log_total = LogOfTotal(max, Weigh(row, max, scratch.weights));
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

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
