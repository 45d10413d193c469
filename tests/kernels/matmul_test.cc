#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/formats/codec.h"
#include "tests/kernels/each_target.h"
#include "tests/reference/naive.h"

namespace ropewalk {
namespace {

class MatMul : public testing::TestWithParam<DTypeInfo> {
 protected:
  // Two chunks, and part of a third where the type allows it.
  int Columns() const {
    return GetParam().block_size == 256 ? 768 : IsQuantized(type()) ? 576 : 555;
  }
  DType type() const { return GetParam().type; }

  Random random_{7};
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

// Activations that int8 blocks hold exactly, so that only float rounding is left.
std::vector<float> ExactActivations(Random& random, int count) {
  std::vector<float> x(count);
  for (int first = 0; first < count; first += 32) {
    const float scale = std::ldexp(1.0F, Between(random, -9, -5));
    for (int i = first; i < std::min(first + 32, count); ++i) {
      x[i] = scale * static_cast<float>(i == first ? 127 : Between(random, -127, 127));
    }
  }
  return x;
}

TEST_P(MatMul, MatchesTheNaiveProductAtAnyRowCount) {
  for (const int rows : {1, 17, 101}) {
    const StoredMatrix weights(random_, type(), rows, Columns());
    const std::vector<float> x = ExactActivations(random_, 13 * Columns());
    const naive::Vector expected = Expected(weights, x);
    ForEachTarget([&](Backend& backend) {
      EXPECT_TRUE(AllNear(Multiply(backend, weights.LoadOn(backend), x), expected,
                          2e-5 * Largest(expected)));
    });
  }
}

TEST_P(MatMul, ExtremeCodesAndActivationsDoNotOverflow) {
  for (const uint8_t fill : {0x00, 0xFF, 0x80, 0x7F}) {
    if (!IsQuantized(type()) && fill != 0) continue;
    StoredMatrix weights(random_, type(), 1, Columns());
    const int block_bytes = GetParam().block_bytes;
    for (size_t i = 0; i < weights.bytes.size() && IsQuantized(type()); ++i) {
      // The first and last bytes of a block hold its f16 scales.
      const int offset = static_cast<int>(i % block_bytes);
      const bool is_scale = type() == DType::kQ6_K ? offset >= block_bytes - 2 : offset < 4;
      if (!is_scale) weights.bytes[i] = std::byte{fill};
    }
    DecodeValues(type(), weights.bytes.data(), weights.values);
    // An f16 could hold neither 1e5 nor the sum of 32 times 3,000.
    std::vector<float> x;
    for (const float value : {3000.0F, -3000.0F, 1e5F, -1e5F, 1.0F})
      x.insert(x.end(), Columns(), value);
    double magnitude = 0;
    for (const float weight : weights.values) magnitude += std::abs(weight) + 0.1;
    ForEachTarget([&](Backend& backend) {
      EXPECT_TRUE(AllNear(Multiply(backend, weights.LoadOn(backend), x), Expected(weights, x),
                          1e-6 * 1e5 * magnitude));
    });
  }
}

TEST_P(MatMul, RoundingActivationsCostsUnderOnePercent) {
  const StoredMatrix weights(random_, type(), 64, Columns());
  const std::vector<float> x = Normal(random_, 8 * Columns());
  const naive::Vector expected = Expected(weights, x);
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(
        AllNear(Multiply(backend, weights.LoadOn(backend), x), expected, 0.01 * Largest(expected)));
  });
}

TEST_P(MatMul, ATokenGetsTheSameBitsInAnyBatchOnAnyTarget) {
  constexpr int kRows = 70;
  const StoredMatrix weights(random_, type(), kRows, Columns());
  const std::vector<float> x = Normal(random_, 261 * Columns());
  std::vector<float> alone;
  for (const int threads : {1, 3}) {
    ForEachTarget(
        [&](Backend& backend) {
          const Matrix matrix = weights.LoadOn(backend);
          for (size_t t = alone.size() / kRows; t < 261; ++t) {
            const auto y =
                Multiply(backend, matrix, std::span(x).subspan(t * Columns(), Columns()));
            alone.insert(alone.end(), y.begin(), y.end());
          }
          for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 128, 129, 261}) {
            ASSERT_EQ(Bits(Multiply(backend, matrix, std::span(x).first(tokens * Columns()))),
                      Bits(std::span(alone).first(tokens * kRows)))
                << tokens << " tokens";
          }
        },
        threads);
  }
}

TEST_P(MatMul, ANonFiniteActivationSpoilsItsOwnTokenAlone) {
  const StoredMatrix weights(random_, type(), 5, Columns());
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> x = Normal(random_, 3 * Columns());
    x[Columns() + 40] = bad;
    ForEachTarget([&](Backend& backend) {
      const std::vector<float> y = Multiply(backend, weights.LoadOn(backend), x);
      for (int i = 0; i < 15; ++i) EXPECT_EQ(std::isfinite(y[i]), i / 5 != 1) << i;
    });
  }
}

TEST_P(MatMul, EmbeddingReadsBackExactlyWhatTheFileHolds) {
  const StoredMatrix table(random_, type(), 37, Columns());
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

INSTANTIATE_TEST_SUITE_P(Types, MatMul, testing::ValuesIn(AllDTypes().begin(), AllDTypes().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(Epilogues, ApplyBiasResidualAndActivations) {
  constexpr int kRows = 45;
  constexpr int kTokens = 7;
  Random random(3);
  const StoredMatrix first(random, DType::kQ8_0, kRows, 64);
  const StoredMatrix second(random, DType::kF32, kRows, 64);
  const std::vector<float> x = ExactActivations(random, kTokens * 64);
  // Wide enough to reach both tails of the activations.
  const std::vector<float> bias = Normal(random, kRows, 40);
  const std::vector<float> residual = Normal(random, kTokens * kRows);
  const naive::Vector a = Expected(first, x);
  const naive::Vector b = Expected(second, x);
  naive::Vector sum;
  naive::Vector gelu;
  naive::Vector gated;
  for (int i = 0; i < kTokens * kRows; ++i) {
    sum.push_back(residual[i] + a[i] + bias[i % kRows]);
    gelu.push_back(naive::Gelu(b[i] + bias[i % kRows]));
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
    backend.GatedMatMul(*input, both[0], {&matrices[1], nullptr, *out});
    EXPECT_TRUE(AllNear(out.Read(), gated, 2e-4));
  });
}

}  // namespace
}  // namespace ropewalk
