#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <numeric>

#include "kernels/quant/codec.h"
#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk::kernels {
namespace {

class MatMul : public testing::TestWithParam<check::WeightKind> {
 protected:
  // Two chunks, and part of a third where the type allows it.
  int Columns() const {
    return Info(type()).block_size == 256 ? 768 : IsQuantized(type()) ? 576 : 555;
  }
  DType type() const { return GetParam().type; }

  check::Random random_{7};
};

std::vector<float> Multiply(Backend& backend, const Matrix& matrix, std::span<const float> x) {
  const DeviceRows input(backend, x, matrix.columns);
  const DeviceRows out(backend, input->count, matrix.rows);
  const Projection projection = {&matrix, nullptr, *out};
  backend.MatMul(*input, {&projection, 1});
  return out.Read();
}

naive::Vector Expected(const StoredMatrix& weights, std::span<const float> x) {
  naive::Vector all;
  for (size_t first = 0; first < x.size(); first += weights.columns) {
    const naive::Vector y = naive::MatVec(weights.values, x.subspan(first, weights.columns));
    all.insert(all.end(), y.begin(), y.end());
  }
  return all;
}

double Largest(const naive::Vector& values) {
  return std::abs(std::ranges::max(values, {}, [](double value) { return std::abs(value); }));
}

TEST_P(MatMul, MatchesTheNaiveProductAtAnyRowCount) {
  // The last is wide enough for a GPU to put several chunks in a segment.
  for (const auto [rows, more_columns, tokens] :
       {std::array{1, 0, 1}, {17, 0, 13}, {131, 0, 70}, {20, 2048, 67}}) {
    const StoredMatrix weights(random_, GetParam(), rows, Columns() + more_columns);
    std::vector<float> x;
    for (int t = 0; t < tokens; ++t) {
      const std::vector<float> row = ExactActivations(random_, weights.columns);
      x.insert(x.end(), row.begin(), row.end());
    }
    const naive::Vector expected = Expected(weights, x);
    ForEachTarget([&](Backend& backend) {
      EXPECT_TRUE(AllNear(Multiply(backend, weights.LoadOn(backend), x), expected,
                          (GetParam().rounded ? 2e-3 : 2e-5) * Largest(expected)));
    });
  }
}

TEST_P(MatMul, ExtremeCodesAndActivationsDoNotOverflow) {
  for (const uint8_t fill : {0x00, 0xFF, 0x80, 0x7F}) {
    if (!IsQuantized(type()) && fill != 0) continue;
    StoredMatrix weights(random_, GetParam(), 1, Columns());
    if (IsQuantized(type())) {
      std::ranges::fill(weights.bytes, std::byte{fill});
      check::TameScales(random_, type(), weights.bytes);
      DecodeValues(type(), weights.bytes.data(), weights.values);
    }
    // An f16 could hold neither 1e5 nor the sum of 32 times 3,000.
    std::vector<float> x;
    for (const float value : {3000.0F, -3000.0F, 1e5F, -1e5F, 1.0F})
      x.insert(x.end(), Columns(), value);
    double magnitude = 0;
    for (const float weight : weights.values) magnitude += std::abs(weight) + 0.1;
    ForEachTarget([&](Backend& backend) {
      EXPECT_TRUE(AllNear(Multiply(backend, weights.LoadOn(backend), x), Expected(weights, x),
                          (GetParam().rounded ? 1e-4 : 1e-6) * 1e5 * magnitude));
    });
  }
}

TEST_P(MatMul, RoundingActivationsCostsUnderOnePercent) {
  const StoredMatrix weights(random_, GetParam(), 64, Columns());
  const std::vector<float> x = check::Normal(random_, 8 * Columns());
  const naive::Vector expected = Expected(weights, x);
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(
        AllNear(Multiply(backend, weights.LoadOn(backend), x), expected, 0.01 * Largest(expected)));
  });
}

TEST_P(MatMul, ATokenGetsTheSameBitsInAnyBatchOnAnyTarget) {
  constexpr int kRows = 70;
  const StoredMatrix weights(random_, GetParam(), kRows, Columns());
  const std::vector<float> x = check::Normal(random_, 261 * Columns());
  std::vector<float> alone;
  for (const int threads : BackendsAreSimulated() ? std::vector{1} : std::vector{1, 3}) {
    ForEachTarget(
        [&](Backend& backend) {
          const Matrix matrix = weights.LoadOn(backend);
          for (size_t t = alone.size() / kRows; t < 261; ++t) {
            const auto y =
                Multiply(backend, matrix, std::span(x).subspan(t * Columns(), Columns()));
            alone.insert(alone.end(), y.begin(), y.end());
          }
          for (const int tokens :
               {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 17, 25, 33, 49, 128, 129, 261}) {
            ASSERT_EQ(Bits(Multiply(backend, matrix, std::span(x).first(tokens * Columns()))),
                      Bits(std::span(alone).first(tokens * kRows)))
                << tokens << " tokens";
          }
        },
        threads);
  }
}

// One value holds nearly all of a chunk's length, or all are equal, or they are too small to scale.
TEST_P(MatMul, OddActivationsGetTheSameBitsOnAnyTarget) {
  const StoredMatrix weights(random_, GetParam(), 5, Columns());
  std::vector<float> x = check::Normal(random_, Columns());
  for (int i = 0; i < Columns(); i += 200) x[i] *= 300;
  for (const float value : {0.0F, -0.0F, 1.0F, 1e-16F, 1e-23F, 1e-31F, -1e-40F, 1e17F})
    x.insert(x.end(), Columns(), value);
  std::vector<uint32_t> expected;
  ForEachTarget([&](Backend& backend) {
    const std::vector<uint32_t> found = Bits(Multiply(backend, weights.LoadOn(backend), x));
    if (expected.empty()) expected = found;
    EXPECT_EQ(found, expected);
  });
}

TEST_P(MatMul, ANonFiniteActivationSpoilsItsOwnTokenAlone) {
  const StoredMatrix weights(random_, GetParam(), 5, Columns());
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> x = check::Normal(random_, 3 * Columns());
    x[Columns() + 40] = bad;
    ForEachTarget([&](Backend& backend) {
      const std::vector<float> y = Multiply(backend, weights.LoadOn(backend), x);
      for (int i = 0; i < 15; ++i) EXPECT_EQ(std::isfinite(y[i]), i / 5 != 1) << i;
    });
  }
}

TEST_P(MatMul, EmbeddingReadsBackExactlyWhatIsHeld) {
  const StoredMatrix table(random_, GetParam(), 37, Columns());
  std::vector<int32_t> ids(table.rows);
  std::iota(ids.begin(), ids.end(), 0);
  ForEachTarget([&](Backend& backend) {
    const Matrix matrix = table.LoadOn(backend);
    const DeviceRows out(backend, table.rows, Columns());
    backend.Embed(matrix, ids, /*add=*/false, *out);
    EXPECT_EQ(out.Read(), table.values);
    backend.Embed(matrix, ids, /*add=*/true, *out);
    EXPECT_EQ(out.Read().back(), 2 * table.values.back());
  });
}

TEST_P(MatMul, LongRowsGetTheSameBitsInAnyBatchOnAnyTarget) {
  const StoredMatrix weights(random_, GetParam(), 16, Columns() + 3840);
  const std::vector<float> x = check::Normal(random_, 66 * weights.columns);
  std::vector<float> all;
  ForEachTarget([&](Backend& backend) {
    const Matrix matrix = weights.LoadOn(backend);
    if (all.empty()) all = Multiply(backend, matrix, x);
    for (const int tokens : {1, 20, 66}) {
      EXPECT_EQ(Bits(Multiply(backend, matrix, std::span(x).last(tokens * weights.columns))),
                Bits(std::span(all).last(tokens * 16)));
    }
  });
}

TEST_P(MatMul, SeveralProjectionsAtOnceEqualEachAlone) {
  const StoredMatrix weights[] = {{random_, GetParam(), 40, Columns()},
                                  {random_, GetParam(), 3, Columns()},
                                  {random_, GetParam(), 17, Columns()},
                                  {random_, GetParam(), 5, Columns()}};
  for (const int tokens : {2, 65}) {
    const std::vector<float> x = check::Normal(random_, tokens * Columns());
    ForEachTarget([&](Backend& backend) {
      std::deque<Matrix> matrices;
      std::vector<DeviceRows> outs;
      std::vector<Projection> projections;
      for (const StoredMatrix& stored : weights) {
        projections.push_back({&matrices.emplace_back(stored.LoadOn(backend)), nullptr,
                               *outs.emplace_back(backend, tokens, stored.rows)});
      }
      const DeviceRows input(backend, x, Columns());
      backend.MatMul(*input, projections);
      for (size_t i = 0; i < outs.size(); ++i) {
        EXPECT_EQ(Bits(outs[i].Read()), Bits(Multiply(backend, matrices[i], x))) << i;
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Types, MatMul, testing::ValuesIn(check::WeightKind::All()),
                         [](const auto& test) {
                           return fmt::format("{}{}", Info(test.param.type).name,
                                              test.param.rounded ? "Rounded" : "");
                         });

TEST(KeepRows, MovesTheChosenRowsToTheFront) {
  check::Random random(2);
  const std::vector<float> x = check::Normal(random, 6 * 70);
  const int32_t kept[] = {1, 2, 5};
  ForEachTarget([&](Backend& backend) {
    const DeviceRows rows(backend, x, 70);
    backend.KeepRows(kept, *rows);
    const std::vector<float> y = rows.Read();
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(Bits(std::span(y).subspan(70 * i, 70)),
                Bits(std::span(x).subspan(70 * kept[i], 70)));
    }
  });
}

TEST(Epilogues, ApplyBiasResidualAndActivations) {
  constexpr int kRows = 45;
  constexpr int kTokens = 7;
  check::Random random(3);
  const StoredMatrix first(random, DType::kQ8_0, kRows, 64);
  const StoredMatrix second(random, DType::kF32, kRows, 64);
  const std::vector<float> x = ExactActivations(random, kTokens * 64);
  // Wide enough to reach both tails of the activations.
  const std::vector<float> bias = check::Normal(random, kRows, 40);
  const std::vector<float> residual = check::Normal(random, kTokens * kRows);
  const naive::Vector a = Expected(first, x);
  const naive::Vector b = Expected(second, x);
  naive::Vector sum;
  naive::Vector gelu;
  naive::Vector exact_gelu;
  naive::Vector gated;
  for (int i = 0; i < kTokens * kRows; ++i) {
    sum.push_back(residual[i] + a[i] + bias[i % kRows]);
    gelu.push_back(naive::Gelu(b[i] + bias[i % kRows]));
    exact_gelu.push_back(b[i] * std::erfc(-b[i] / std::sqrt(2.0)) / 2);
    gated.push_back(naive::Silu(a[i] + bias[i % kRows]) * b[i]);
  }
  ForEachTarget([&](Backend& backend) {
    const Matrix matrices[] = {first.LoadOn(backend), second.LoadOn(backend)};
    const DeviceRows input(backend, x, 64);
    const DeviceRows device_bias(backend, bias, kRows);
    const DeviceRows added(backend, residual, kRows);
    const DeviceRows out(backend, kTokens, kRows);
    const Projection both[] = {{&matrices[0], device_bias->data, *added, Epilogue::kAdd},
                               {&matrices[1], device_bias->data, *out, Epilogue::kGelu}};
    backend.MatMul(*input, both);
    EXPECT_TRUE(AllNear(added.Read(), sum, 5e-5));
    EXPECT_TRUE(AllNear(out.Read(), gelu, 5e-5));
    const Projection exact = {&matrices[1], nullptr, *out, Epilogue::kGeluErf};
    backend.MatMul(*input, {&exact, 1});
    EXPECT_TRUE(AllNear(out.Read(), exact_gelu, 5e-5));
    backend.GatedMatMul(*input, both[0], {&matrices[1], nullptr, *out});
    EXPECT_TRUE(AllNear(out.Read(), gated, 2e-4));
  });
}

}  // namespace
}  // namespace ropewalk::kernels
