#include <algorithm>
#include <cmath>

#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk::kernels {
namespace {

SampleResult SampleOne(Backend& backend, const DeviceRows& logits, const SampleTask& task) {
  SampleResult result;
  backend.Sample(*logits, {&task, 1}, {&result, 1});
  EXPECT_EQ(backend.EndStep(), OkStatus());
  return result;
}

SampleResult SampleOne(Backend& backend, const std::vector<float>& logits, const SampleTask& task) {
  return SampleOne(backend, DeviceRows(backend, logits, static_cast<int>(logits.size())), task);
}

naive::Vector Shares(std::span<const float> logits, const SampleTask& task) {
  return naive::Distribution(logits, task.temperature, task.top_k, task.top_p, task.min_p);
}

// Gumbel-max with no shortcuts.
int NaiveDraw(std::span<const float> logits, const SampleTask& task) {
  naive::Vector noisy = Shares(logits, task);
  const auto bits = [&](uint32_t index, uint32_t kind) {
    const PhiloxWords words = Philox({index / 4, task.output_index, task.choice, kind}, task.seed);
    return std::array{words.w0, words.w1, words.w2, words.w3}[index % 4];
  };
  for (uint32_t token = 0; token < noisy.size(); ++token) {
    const uint32_t group = bits(token / 32, 1);
    double wait = -std::log(((group >> 5) + 0.5) / 0x1p27) / 32;
    if (token % 32 != group % 32) wait -= std::log((bits(token, 0) + 0.5) / 0x1p32);
    noisy[token] = std::log(noisy[token]) - std::log(wait);
  }
  return static_cast<int>(std::ranges::max_element(noisy) - noisy.begin());
}

TEST(Sample, PicksWhatAPlainSortAndGumbelMaxPick) {
  ForEachTarget([](Backend& backend) {
    check::Random random(5);
    for (uint32_t trial = 0; trial < (BackendsAreSimulated() ? 210 : 600); ++trial) {
      std::vector<float> logits =
          check::Normal(random, check::Between(random, 1, trial % 50 == 0 ? 40000 : 3000),
                        check::Between(random, 1, 6));
      // Coarse logits tie often.
      if (trial % 3 == 0) std::ranges::transform(logits, logits.begin(), roundf);
      const SampleTask task = {.temperature = check::Between(random, 1, 20) / 10.0F,
                               .top_k = trial % 2 == 0 ? 0 : check::Between(random, 1, 80),
                               .top_p = trial % 5 < 2 ? 1 : check::Between(random, 1, 96) / 97.0F,
                               .min_p = trial % 7 < 4 ? 0 : check::Between(random, 1, 30) / 100.0F,
                               .seed = uint64_t{random()} << 20,
                               .choice = trial % 4,
                               .output_index = trial};
      ASSERT_EQ(SampleOne(backend, logits, task).token, NaiveDraw(logits, task)) << trial;
    }
  });
}

// Each token of the tail is slight, but together they outweigh the best one.
TEST(Sample, ANucleusReachesIntoALongFlatTail) {
  ForEachTarget([](Backend& backend) {
    std::vector<float> logits(3001, -7);
    logits[1500] = 0;
    for (uint32_t trial = 0; trial < 20; ++trial) {
      const SampleTask task = {.temperature = 1, .top_p = 0.2F + 0.04F * trial, .seed = trial};
      ASSERT_EQ(SampleOne(backend, logits, task).token, NaiveDraw(logits, task)) << trial;
    }
  });
}

TEST(Sample, AMaskActsAsIfTheOtherTokensHadNoChance) {
  ForEachTarget([](Backend& backend) {
    check::Random random(6);
    for (uint32_t trial = 0; trial < 60; ++trial) {
      const std::vector<float> logits = check::Normal(random, check::Between(random, 1, 700), 3);
      const int size = std::ssize(logits);
      std::vector<uint32_t> allowed(DivideUp(size, 32));
      std::vector<float> masked(size, -1e4F);
      for (int left = check::Between(random, 1, 30); left > 0; --left) {
        const int token = check::Between(random, 0, size - 1);
        allowed[token / 32] |= 1U << token % 32;
        masked[token] = logits[token];
      }
      const SampleTask task = {.allowed = allowed,
                               .temperature = 1.5F,
                               .top_k = trial % 2 == 0 ? 0 : 15,
                               .top_p = trial % 3 == 0 ? 0.9F : 1,
                               .seed = trial,
                               .logprobs = true};
      const SampleResult result = SampleOne(backend, logits, task);
      ASSERT_EQ(result.token, NaiveDraw(masked, task)) << trial;
      EXPECT_NEAR(result.logprob, naive::LogSoftmax({logits.begin(), logits.end()})[result.token],
                  1e-4);
      EXPECT_EQ(SampleOne(backend, logits, {.allowed = allowed}).token,
                std::ranges::max_element(masked) - masked.begin());
    }
  });
}

TEST(Sample, DrawsTokensInProportionToTheirProbability) {
  const uint32_t draws = BackendsAreSimulated() ? 1000 : 20000;
  const std::vector<float> logits = {0.5, -1, 2, 1, 1.5, -4, 0};
  ForEachTarget([&](Backend& backend) {
    const DeviceRows row(backend, logits, 7);
    SampleTask task = {.temperature = 1.3F, .top_p = 0.95F};
    std::vector<int> counts(7);
    for (; task.output_index < draws; ++task.output_index)
      ++counts[SampleOne(backend, row, task).token];
    const naive::Vector shares = Shares(logits, task);
    for (int token = 0; token < 7; ++token) {
      const double mean = draws * shares[token];
      EXPECT_NEAR(counts[token], mean, 4 * std::sqrt(mean)) << token;
    }
  });
}

// Tokens of one group share a word of noise, which must neither help nor hurt them. Here one group
// is crowded, one has a single likely token, one is uneven and the last is cut short.
TEST(Sample, AGroupOfTokensGetsJustItsShare) {
  const uint32_t draws = BackendsAreSimulated() ? 1500 : 100000;
  check::Random random(3);
  std::vector<float> logits = check::Normal(random, 101, 1);
  std::fill_n(logits.begin(), 32, 0);
  std::fill_n(logits.begin() + 32, 32, -1);
  logits[40] = 3.5;
  ForEachTarget([&](Backend& backend) {
    const DeviceRows row(backend, logits, 101);
    SampleTask task = {.temperature = 1, .seed = 11};
    std::vector<int> counts(101);
    for (; task.output_index < draws; ++task.output_index) {
      ++counts[SampleOne(backend, row, task).token];
    }
    const naive::Vector shares = Shares(logits, task);
    double chi_square = 0;
    for (int token = 0; token < 101; ++token) {
      chi_square += std::pow(counts[token] - draws * shares[token], 2) / (draws * shares[token]);
    }
    EXPECT_LT(chi_square, 149.4);  // the 99.9th percentile, with 100 degrees of freedom
  });
}

TEST(Sample, NoiseStaysWithinItsBounds) {
  std::vector<uint32_t> words;
  for (int shift = 0; shift < 32; ++shift) {
    const uint32_t bit = 1U << shift;
    words.insert(words.end(), {bit - 1, bit, bit | bit >> 1, ~(bit - 1), ~bit, ~(bit | bit >> 1)});
  }
  for (const uint32_t group_bits : words) {
    for (const uint32_t token_bits : words) {
      const double leader = Gumbel(group_bits % kNoiseGroup, group_bits, token_bits);
      const double follower = Gumbel((group_bits + 1) % kNoiseGroup, group_bits, token_bits);
      ASSERT_LT(leader, kMostNoise);
      ASSERT_LT(leader + 0.06, GroupNoiseBound(group_bits));
      ASSERT_LT(follower, leader);
      ASSERT_LT(follower + 0.06, FollowerNoiseBound(token_bits));
      ASSERT_GT(follower, kLeastNoise);
    }
  }
}

// Tempering rounds every score to 0, so top-p keeps the first token and cuts the best one.
TEST(Sample, TheBestTokenMayBeCutByATie) {
  ForEachTarget([](Backend& backend) {
    for (uint32_t seed = 0; seed < 20; ++seed) {
      const SampleTask task = {.temperature = 3e38F, .top_p = 0.1F, .seed = seed};
      EXPECT_EQ(SampleOne(backend, std::vector<float>{0, 0, 1e-20F}, task).token, 0);
    }
  });
}

TEST(Sample, TiesGoToTheLowestId) {
  ForEachTarget([](Backend& backend) {
    std::vector<float> logits(100, -1);
    logits[41] = logits[42] = logits[90] = 3;
    EXPECT_EQ(SampleOne(backend, logits, {}).token, 41);
    EXPECT_EQ(SampleOne(backend, logits, {.temperature = 1, .top_k = 1}).token, 41);
    EXPECT_EQ(SampleOne(backend, logits, {.temperature = 1, .top_p = 1e-30F}).token, 41);
  });
}

TEST(Sample, ExtremeSettingsStillPickAToken) {
  ForEachTarget([](Backend& backend) {
    const std::vector<float> logits = {-3e38F, 1, 3e38F, 2};
    const LogitEdit repeat = {.token = 2, .repeated = true};
    EXPECT_EQ(SampleOne(backend, logits, {.temperature = 1e-45F, .top_p = 0.5F}).token, 2);
    EXPECT_EQ(SampleOne(backend, logits, {.temperature = 1e-45F}).token, 2);
    EXPECT_EQ(SampleOne(backend, logits, {.temperature = 3e38F, .min_p = 1}).token, 2);
    EXPECT_EQ(SampleOne(backend, logits,
                        {.edits = {&repeat, 1}, .repetition_penalty = 1e-45F, .temperature = 1})
                  .token,
              2);
  });
}

TEST(Sample, EditsChangeTheChoiceButNotTheLogprobs) {
  ForEachTarget([](Backend& backend) {
    const auto pick = [&](const std::vector<float>& logits, LogitEdit edit) {
      return SampleOne(backend, logits,
                       {.edits = {&edit, 1}, .repetition_penalty = 2, .logprobs = true});
    };
    EXPECT_EQ(pick({3, 2}, {.token = 0, .repeated = true}).token, 1);
    EXPECT_EQ(pick({-2, -3}, {.token = 0, .repeated = true}).token, 1);
    EXPECT_EQ(pick({3, 2}, {.token = 0, .penalty = 0.9F}).token, 0);
    EXPECT_EQ(pick({3, 2}, {.token = 0, .penalty = 1.1F}).token, 1);
    EXPECT_NEAR(pick({3, 2}, {.token = 1, .bias = 100}).logprob, naive::LogSoftmax({3, 2})[1],
                1e-6);
  });
}

TEST(Sample, LogprobsMatchTheNaiveSoftmax) {
  check::Random random(9);
  const std::vector<float> logits = check::Normal(random, 4001, 4);
  const naive::Vector expected = naive::LogSoftmax({logits.begin(), logits.end()});
  naive::Vector sorted = expected;
  std::ranges::sort(sorted, std::greater());
  ForEachTarget([&](Backend& backend) {
    const SampleResult result =
        SampleOne(backend, logits, {.given_token = 4000, .logprobs = true, .top_tokens = 20});
    EXPECT_EQ(result.token, 4000);
    EXPECT_NEAR(result.logprob, expected[4000], 1e-5);
    for (int i = 0; i < 20; ++i) {
      EXPECT_EQ(expected[result.top_tokens[i]], sorted[i]);
      EXPECT_NEAR(result.top_logprobs[i], sorted[i], 1e-5);
    }
  });
}

TEST(Sample, ReportsLogitsThatAreNotFinite) {
  ForEachTarget([](Backend& backend) {
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      std::vector<float> logits(33);
      EXPECT_TRUE(SampleOne(backend, logits, {}).finite);
      logits.back() = bad;
      EXPECT_FALSE(SampleOne(backend, logits, {}).finite);
    }
  });
}

}  // namespace
}  // namespace ropewalk::kernels
