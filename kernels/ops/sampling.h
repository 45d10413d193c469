// What a backend is asked when it turns a row of logits into a token.
#pragma once

#include <array>
#include <bit>
#include <cfloat>
#include <cstdint>
#include <span>

#include "kernels/numeric/math.h"

namespace ropewalk::inline ops {

inline constexpr int kMaxTopTokens = 20;

// A change to one token's logit: add `bias`, apply the repetition penalty if `repeated`, then
// subtract `penalty`.
struct LogitEdit {
  int32_t token = 0;
  float bias = 0;
  float penalty = 0;
  bool repeated = false;
};

struct SampleTask {
  // If not negative, this token is scored and nothing is sampled.
  int32_t given_token = -1;
  std::span<const LogitEdit> edits;  // at most one for each token
  // If not empty, only token t with bit t % 32 of word t / 32 set is chosen. It covers the whole
  // vocabulary, and allows at least one of its tokens. Log-probabilities ignore it.
  std::span<const uint32_t> allowed;
  float repetition_penalty = 1;
  float temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  // With the token id, these three decide a token's noise.
  uint64_t seed = 0;
  uint32_t choice = 0;
  uint32_t output_index = 0;
  bool logprobs = false;
  int top_tokens = 0;  // at most kMaxTopTokens and the vocabulary's size
};

struct SampleResult {
  bool finite = false;  // if not, a logit was NaN or infinite, and the rest is unset
  int32_t token = 0;
  float logprob = 0;
  std::array<int32_t, kMaxTopTokens> top_tokens{};
  std::array<float, kMaxTopTokens> top_logprobs{};
};

struct PhiloxWords {
  uint32_t w0, w1, w2, w3;
};

// Philox 4x32-10 (Salmon et al., 2011).
inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactor0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxFactor1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;

[[gnu::always_inline]] constexpr PhiloxWords Philox(PhiloxWords x, uint64_t key) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  RW_UNROLL
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{kPhiloxFactor0} * x.w0;
    const uint64_t product1 = uint64_t{kPhiloxFactor1} * x.w2;
    x = {static_cast<uint32_t>(product1 >> 32) ^ x.w1 ^ key0, static_cast<uint32_t>(product1),
         static_cast<uint32_t>(product0 >> 32) ^ x.w3 ^ key1, static_cast<uint32_t>(product0)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return x;
}

// Gumbel noise is -log of an exponential wait. The least of a group's n waits is exponential too,
// at n times the rate; it is any one token's with equal chance; and each other token waits on
// afresh. Drawn in that order, the waits are still independent, and one word caps a whole group's
// noise.
inline constexpr int kNoiseGroup = 32;

enum class NoiseOf : uint8_t { kToken, kGroup };

// The random bits of the four tokens or groups from 4 * run on.
[[gnu::always_inline]] constexpr PhiloxWords NoiseRun(const SampleTask& task, NoiseOf kind,
                                                      uint32_t run) {
  return Philox({run, task.output_index, task.choice, static_cast<uint32_t>(kind)}, task.seed);
}

[[gnu::always_inline]] constexpr uint32_t NoiseBits(const SampleTask& task, NoiseOf kind,
                                                    uint32_t index) {
  const PhiloxWords words = NoiseRun(task, kind, index / 4);
  const uint32_t even = index % 4 < 2 ? words.w0 : words.w2;
  const uint32_t odd = index % 4 < 2 ? words.w1 : words.w3;
  return index % 2 == 0 ? even : odd;
}

// A group's low bits name the token with the least wait, and the others give that wait.
constexpr bool LeadsGroup(uint32_t token, uint32_t group_bits) {
  return token % kNoiseGroup == group_bits % kNoiseGroup;
}

RW_HOST_DEVICE inline double Gumbel(uint32_t token, uint32_t group_bits, uint32_t token_bits) {
  const uint32_t wait_bits = group_bits / kNoiseGroup;
  double wait = -PortableLog((wait_bits + 0.5) * (kNoiseGroup * 0x1p-32)) / kNoiseGroup;
  if (!LeadsGroup(token, group_bits)) wait -= PortableLog((token_bits + 0.5) * 0x1p-32);
  return -PortableLog(wait);
}

[[gnu::always_inline]] RW_HOST_DEVICE inline double TokenNoise(const SampleTask& task,
                                                               uint32_t token) {
  return Gumbel(token, NoiseBits(task, NoiseOf::kGroup, token / kNoiseGroup),
                NoiseBits(task, NoiseOf::kToken, token));
}

// The bounds below exceed the noise by 0.06 at least, which leaves room for rounding. This one is
// for a token that does not lead its group. Its wait is over 1 - u, and a float's bits, read as an
// integer, are a little below its logarithm.
inline constexpr float kNoiseBoundSlope = kLn2 * 0x1p-23;
inline constexpr float kNoiseBoundBase = 158.1 * kLn2;
constexpr float FollowerNoiseBound(uint32_t token_bits) {
  const auto rest = static_cast<float>(static_cast<int32_t>(~token_bits >> 1));
  return kNoiseBoundBase - static_cast<float>(std::bit_cast<int32_t>(rest)) * kNoiseBoundSlope;
}

// For every token of a group.
inline constexpr float kLogNoiseGroup = std::countr_zero(uint32_t{kNoiseGroup}) * kLn2;
constexpr float GroupNoiseBound(uint32_t group_bits) {
  return FollowerNoiseBound(group_bits | (kNoiseGroup - 1)) + kLogNoiseGroup;
}

// Gumbel() lies strictly between these.
inline constexpr float kLeastNoise = -4;
inline constexpr float kMostNoise = 23;

constexpr float Edited(float logit, const LogitEdit& edit, float repetition_penalty) {
  float score = logit + edit.bias;
  if (edit.repeated) score = score > 0 ? score / repetition_penalty : score * repetition_penalty;
  score -= edit.penalty;
  return score > FLT_MAX ? FLT_MAX : score < -FLT_MAX ? -FLT_MAX : score;
}

// Tokens are weighed as integers, which add up alike in any order. The best token has this mass.
inline constexpr float kWholeMass = 0x1p40F;

// The logarithm of the softmax's denominator.
RW_HOST_DEVICE inline double LogOfTotal(float best_logit, int64_t total_mass) {
  return best_logit + PortableLog(static_cast<double>(total_mass) / kWholeMass);
}

constexpr int64_t NucleusMass(int64_t total, float top_p) {
  const auto mass = static_cast<int64_t>(static_cast<double>(total) * top_p);
  return mass > 0 ? mass : 1;
}

}  // namespace ropewalk::inline ops
