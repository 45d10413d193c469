#include <algorithm>
#include <numeric>

#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk::kernels {
namespace {

// The hidden size is padded for float weights, and more tokens choose an expert than fit in a tile.
class MixExperts : public testing::TestWithParam<DType> {
 protected:
  static constexpr int kWidth = 64;

  std::vector<float> Mix(Backend& backend, std::span<const float> x,
                         std::span<const float> scores) {
    EXPECT_EQ(backend.ReserveScratch({300, kWidth, 1, 1, shape_, kWidth}), OkStatus());
    const Matrix matrices[] = {gate_.LoadOn(backend), up_.LoadOn(backend), down_.LoadOn(backend)};
    const DeviceRows rows(backend, x, kWidth);
    const DeviceRows device_scores(backend, scores, shape_.count);
    backend.MixExperts(*rows, *device_scores,
                       {shape_, {&matrices[0]}, {&matrices[1]}, {&matrices[2]}},
                       /*add=*/false, *rows);
    return rows.Read();
  }

  naive::Vector Expected(std::span<const float> x, std::span<const float> scores) const {
    const auto product = [](const StoredMatrix& all, int expert, int rows,
                            std::span<const float> in) {
      const size_t first = expert * Rows::Stride(rows) * all.columns;
      return naive::MatVec(std::span(all.values).subspan(first, rows * all.columns), in);
    };
    std::vector<int> order(shape_.count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int expert) { return std::pair(-scores[expert], expert); });
    order.resize(shape_.used);
    double total = 0;
    for (const int expert : order) total += std::exp(scores[expert]);
    naive::Vector out(kWidth);
    for (const int expert : order) {
      const naive::Vector gate = product(gate_, expert, shape_.hidden, x);
      const naive::Vector up = product(up_, expert, shape_.hidden, x);
      std::vector<float> hidden(shape_.hidden);
      for (int i = 0; i < shape_.hidden; ++i)
        hidden[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
      const naive::Vector y = product(down_, expert, kWidth, hidden);
      for (int i = 0; i < kWidth; ++i) out[i] += std::exp(scores[expert]) / total * y[i];
    }
    return out;
  }

  check::Random random_{5};
  const ExpertShape shape_ = {.count = 5, .used = 3, .hidden = IsQuantized(GetParam()) ? 32 : 20};
  const StoredMatrix gate_{random_, GetParam(), 5 * 32, kWidth};
  const StoredMatrix up_{random_, GetParam(), 5 * 32, kWidth};
  const StoredMatrix down_{random_, GetParam(), 5 * kWidth, shape_.hidden};
};

TEST_P(MixExperts, MatchesTheNaiveMixtureAndGivesTiesToTheLowestExpert) {
  const std::vector<float> x = check::Normal(random_, 20 * kWidth);
  std::vector<float> scores = check::Normal(random_, 20 * shape_.count);
  for (float& score : scores) score = std::round(score);
  naive::Vector expected;
  double largest = 0;
  for (int t = 0; t < 20; ++t) {
    for (const double value : Expected(std::span(x).subspan(t * kWidth, kWidth),
                                       std::span(scores).subspan(t * shape_.count, shape_.count))) {
      largest = std::max(largest, std::abs(expected.emplace_back(value)));
    }
  }
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(AllNear(Mix(backend, x, scores), expected,
                        (IsQuantized(GetParam()) ? 0.02 : 1e-5) * largest));
  });
}

TEST_P(MixExperts, ATokenGetsTheSameBitsInAnyBatchAndANanSpoilsItAlone) {
  const int tokens = BackendsAreSimulated() ? 30 : 290;
  const std::vector<float> x = check::Normal(random_, tokens * kWidth);
  std::vector<float> scores = check::Normal(random_, tokens * shape_.count);
  scores[2] = NAN;
  std::vector<float> whole;
  ForEachTarget([&](Backend& backend) {
    if (whole.empty()) whole = Mix(backend, x, scores);
    for (const int count : {1, 7, tokens - 1}) {
      EXPECT_EQ(Bits(Mix(backend, std::span(x).last(count * kWidth),
                         std::span(scores).last(count * shape_.count))),
                Bits(std::span(whole).last(count * kWidth)));
    }
  });
  for (size_t i = 0; i < whole.size(); ++i) ASSERT_EQ(std::isnan(whole[i]), i < kWidth) << i;
}

INSTANTIATE_TEST_SUITE_P(Types, MixExperts,
                         testing::Values(DType::kF32, DType::kQ4_0, DType::kMXFP4),
                         [](const auto& test) { return std::string(Info(test.param).name); });

}  // namespace
}  // namespace ropewalk::kernels
