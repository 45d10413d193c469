// Turns a row of logits into a token, by Gumbel-max. A block takes one row, and a thread the same
// runs of four tokens in every pass. The only atomics add integers, so their order cannot matter.
#include <algorithm>

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kTokenBits = 22;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
constexpr int kBinsPerGroup = kBins / kWarp;

// A score and a token in one number: a better score is larger, and then a lower id.
using Rank = unsigned long long;
using Mass = unsigned long long;

struct Params {
  Rows logits;
  const SampleTask* tasks;
  float* scores;
  SampleResult* results;
  bool operator==(const Params&) const = default;
};

// A mass in two words, since a 64-bit atomic on shared memory is a compare-and-swap loop.
struct Bin {
  uint32_t low, high;

  RW_DEVICE Mass mass() const { return Mass{high} << 32 | low; }

  RW_DEVICE void Add(Mass more) {
    const auto more_low = static_cast<uint32_t>(more);
    const uint32_t carry = atomicAdd(&low, more_low) > ~more_low ? 1 : 0;
    const uint32_t more_high = static_cast<uint32_t>(more >> 32) + carry;
    if (more_high != 0) atomicAdd(&high, more_high);
  }
};

struct Scratch {
  Bin bins[kBins];
  Mass groups[kWarp];
  Rank rank_slots[kMaxThreads / kWarp];
  double double_slots[kMaxThreads / kWarp];
  float float_slots[kMaxThreads / kWarp];
};

struct alignas(16) FourScores {
  float values[4];
};

RW_DEVICE Rank RankOf(float score, int token) {
  // Adding zero makes the two zeros one.
  const uint32_t bits = __float_as_uint(score + 0.0F);
  const uint32_t ordered = (bits >> 31) != 0 ? ~bits : bits | 0x80000000;
  return Rank{ordered} << kTokenBits | ((1 << kTokenBits) - 1 - token);
}

RW_DEVICE int TokenOf(Rank rank) { return static_cast<int>(~rank & ((1 << kTokenBits) - 1)); }

class ScoreRow {
 public:
  RW_DEVICE ScoreRow(float* scores, int size) : scores_(scores), size_(size) {}

  RW_DEVICE float& operator[](int token) const { return scores_[token]; }

  // Calls visit(first token, scores) for this thread's runs. Past the end they are -infinity.
  template <typename Visit>
  RW_DEVICE void ForEachRun(const Visit& visit) const {
    for (int first = 4 * Thread(); first < size_; first += 4 * blockDim.x) {
      FourScores run = *reinterpret_cast<const FourScores*>(scores_ + first);
      RW_UNROLL
      for (int i = 0; i < 4; ++i) run.values[i] = first + i < size_ ? run.values[i] : -INFINITY;
      visit(first, run);
    }
  }

  template <typename Visit>
  RW_DEVICE void ForEach(const Visit& visit) const {
    ForEachRun([&](int first, const FourScores& run) {
      RW_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i < size_) visit(first + i, run.values[i]);
      }
    });
  }

  RW_DEVICE Rank BestBelow(Rank limit = ~Rank{0}) const {
    Rank best = 0;
    ForEach([&](int token, float score) {
      if (const Rank rank = RankOf(score, token); rank < limit) best = Larger()(best, rank);
    });
    return BlockReduce(best, Larger(), Shared<Scratch>().rank_slots);
  }

  // The last of the fewest best tokens whose masses reach `wanted`, found digit by digit.
  template <typename MassOf>
  RW_DEVICE Rank Select(Mass wanted, const MassOf& mass_of) const {
    Scratch& scratch = Shared<Scratch>();
    Rank prefix = 0;
    for (int shift = 4 * kDigitBits; shift >= 0; shift -= kDigitBits) {
      for (int bin = Thread(); bin < kBins; bin += blockDim.x) scratch.bins[bin] = {};
      __syncthreads();
      ForEach([&](int token, float score) {
        const Rank digits = RankOf(score, token) >> shift;
        if (digits >> kDigitBits != prefix) return;
        if (const Mass mass = mass_of(score); mass != 0) scratch.bins[digits % kBins].Add(mass);
      });
      __syncthreads();
      if (Warp() == 0) {
        Mass sum = 0;
        for (int i = 0; i < kBinsPerGroup; ++i)
          sum += scratch.bins[Lane() * kBinsPerGroup + i].mass();
        scratch.groups[Lane()] = sum;
      }
      __syncthreads();
      int group = kWarp - 1;
      for (; group > 0 && scratch.groups[group] < wanted; --group) wanted -= scratch.groups[group];
      int bin = (group + 1) * kBinsPerGroup - 1;
      for (; bin > 0 && scratch.bins[bin].mass() < wanted; --bin) {
        wanted -= scratch.bins[bin].mass();
      }
      prefix = prefix << kDigitBits | bin;
      __syncthreads();
    }
    return prefix;
  }

 private:
  float* scores_;
  int size_;
};

RW_DEVICE Mass MassOfScore(float score) { return static_cast<Mass>(Exp(score) * kWholeMass); }

RW_DEVICE int64_t TotalMass(const ScoreRow& row, float max) {
  Mass total = 0;
  row.ForEach([&](int, float score) { total += MassOfScore(score - max); });
  return static_cast<int64_t>(BlockReduce(total, Plus(), Shared<Scratch>().rank_slots));
}

// Among tokens that rank at `last` or better, the one with the highest score plus noise. That sum
// is known to exceed `floor`.
RW_DEVICE int Draw(const ScoreRow& row, Rank last, double floor, const SampleTask& task) {
  double best = floor;
  int best_token = (1 << kTokenBits) - 1;
  row.ForEachRun([&](int first, const FourScores& run) {
    const float* scores = run.values;
    const float max = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    if (max + kMostNoise < best) return;
    const uint32_t group_bits = NoiseBits(task, NoiseOf::kGroup, first / kNoiseGroup);
    const float most_noise = GroupNoiseBound(group_bits);
    if (max + most_noise < best) return;
    const PhiloxWords words = NoiseRun(task, NoiseOf::kToken, first / 4);
    const uint32_t bits[4] = {words.w0, words.w1, words.w2, words.w3};
    RW_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float bound =
          LeadsGroup(first + i, group_bits) ? most_noise : FollowerNoiseBound(bits[i]);
      if (scores[i] + bound < best || RankOf(scores[i], first + i) < last) continue;
      const double noisy = scores[i] + Gumbel(first + i, group_bits, bits[i]);
      if (noisy <= best) continue;
      best = noisy;
      best_token = first + i;
    }
  });
  Scratch& scratch = Shared<Scratch>();
  const bool wins = best == BlockReduce(best, Larger(), scratch.double_slots);
  return TokenOf(BlockReduce(wins ? RankOf(0, best_token) : 0, Larger(), scratch.rank_slots));
}

RW_DEVICE int Choose(const ScoreRow& row, int size, const SampleTask& task) {
  for (size_t i = Thread(); i < task.edits.size(); i += blockDim.x) {
    const LogitEdit edit = task.edits.data()[i];
    row[edit.token] = Edited(row[edit.token], edit, task.repetition_penalty);
  }
  __syncthreads();
  if (!task.allowed.empty()) {
    row.ForEach([&](int token, float) {
      if ((task.allowed.data()[token / 32] >> token % 32 & 1) == 0) row[token] = -INFINITY;
    });
  }
  const int best_token = TokenOf(row.BestBelow());
  if (task.temperature == 0) return best_token;

  const float best = row[best_token];
  const bool has_top_k = task.top_k > 0 && task.top_k < size;
  const Rank kth = has_top_k ? row.Select(task.top_k, [](float) { return Mass{1}; }) : 0;
  // Every thread has read the best score before its owner changes it.
  __syncthreads();
  row.ForEach([&](int token, float score) {
    row[token] = RankOf(score, token) >= kth ? (score - best) / task.temperature : -INFINITY;
  });

  Rank last = 0;
  if (task.top_p < 1) {
    last = row.Select(NucleusMass(TotalMass(row, 0), task.top_p),
                      [](float score) { return MassOfScore(score); });
  }
  if (task.min_p > 0)
    last = Larger()(last, RankOf(static_cast<float>(PortableLog(task.min_p)), size - 1));
  // Tempering may have tied the best token with earlier ones, and top-p may then have cut it.
  const bool best_stays = RankOf(0, best_token) >= last;
  return Draw(row, last, best_stays ? TokenNoise(task, best_token) - 0.01 : kLeastNoise, task);
}

// Returns the logarithm of the softmax's denominator.
RW_DEVICE double ScoreTopTokens(const ScoreRow& logits, int count, SampleResult& result) {
  Rank rank = logits.BestBelow();
  const float max = logits[TokenOf(rank)];
  const double log_total = LogOfTotal(max, TotalMass(logits, max));
  for (int i = 0; i < count; ++i) {
    if (i > 0) rank = logits.BestBelow(rank);
    if (Thread() != 0) continue;
    result.top_tokens[i] = TokenOf(rank);
    result.top_logprobs[i] = static_cast<float>(logits[TokenOf(rank)] - log_total);
  }
  return log_total;
}

__global__ void __launch_bounds__(kMaxThreads) SampleKernel(Params p) {
  const int size = p.logits.width;
  const SampleTask& task = p.tasks[blockIdx.x];
  SampleResult& result = p.results[blockIdx.x];
  const ScoreRow logits(p.logits[blockIdx.x], size);
  const ScoreRow scores(p.scores + blockIdx.x * Rows::Stride(size), size);

  float bad = 0;
  logits.ForEach([&](int token, float logit) {
    scores[token] = logit;
    if (!(fabsf(logit) < INFINITY)) bad = 1;
  });
  const bool finite = BlockReduce(bad, Larger(), Shared<Scratch>().float_slots) == 0;
  if (Thread() == 0) result.finite = finite;
  if (!finite) return;

  const double log_total = task.logprobs ? ScoreTopTokens(logits, task.top_tokens, result) : 0;
  const int token = task.given_token >= 0 ? task.given_token : Choose(scores, size, task);
  if (Thread() != 0) return;
  result.token = token;
  result.logprob = task.logprobs ? static_cast<float>(logits[token] - log_total) : 0;
}

}  // namespace

KernelLaunch Sample(Rows logits, const SampleTask* tasks, float* scores, SampleResult* results) {
  const int threads = std::min(RoundUp(DivideUp(logits.width, 16), kWarp), kMaxThreads);
  return {{"sample", {}, logits.count, logits.width}, SampleKernel,   {logits.count}, threads,
          Params{logits, tasks, scores, results},     sizeof(Scratch)};
}

}  // namespace ropewalk::kernels::cuda::model
