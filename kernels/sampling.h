// What a backend is asked when it turns a row of logits into a token.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace ropewalk {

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

// Philox 4x32-10 (Salmon et al., 2011). Token t's noise is word t % 4 of the counter
// {t / 4, output index, choice, 0}, keyed by the seed.
[[gnu::always_inline]] inline PhiloxWords Philox(PhiloxWords x, uint64_t key) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const uint64_t product0 = uint64_t{0xD2511F53} * x.w0;
    const uint64_t product1 = uint64_t{0xCD9E8D57} * x.w2;
    x = {static_cast<uint32_t>(product1 >> 32) ^ x.w1 ^ key0, static_cast<uint32_t>(product1),
         static_cast<uint32_t>(product0 >> 32) ^ x.w3 ^ key1, static_cast<uint32_t>(product0)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

}  // namespace ropewalk
