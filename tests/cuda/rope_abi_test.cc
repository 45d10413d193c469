#include <cmath>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/rope.h"
#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

// Declared here, so that one object file serves the real runtime and the simulated one.
extern "C" int cudaDeviceSynchronize();

namespace ropewalk {
namespace {

class RopeAbi : public testing::Test {
 protected:
  DeviceRows Put(const std::vector<float>& values) {
    return {*backend_, values, static_cast<int>(values.size())};
  }

  static std::vector<float> Get(const DeviceRows& rows) {
    EXPECT_EQ(cudaDeviceSynchronize(), 0);
    return rows.Read();
  }

  DeviceRows Table(int positions, int head_dim, float base, float alpha) {
    DeviceRows table(*backend_, 1, positions * head_dim / 2);
    EXPECT_EQ(cuda_rope_freqs(table->data, positions, head_dim, base, alpha, nullptr), 0);
    return table;
  }

  std::unique_ptr<kernels::Backend> backend_ = kernels::cuda::MakeBackend({}).value();
};

TEST_F(RopeAbi, TheTableIsWithinOneUlpOfFloat64) {
  for (const auto& [positions, d, alpha] :
       {std::tuple{131073, 8, 4.0F}, {300, 128, 1.0F}, {300, 80, 2.5F}, {9, 2, 8.0F}}) {
    const std::vector<float> table = Get(Table(positions, d, 500000, alpha));
    const double base = d == 2 ? 1 : 500000 * std::pow(double{alpha}, d / (d - 2.0));
    for (int i = 0; i < d / 2; ++i) {
      const double frequency = std::pow(base, -2.0 * i / d);
      for (int p = 0; p < positions; ++p) {
        const float angle = table[p * d / 2 + i];
        ASSERT_LE(std::abs(angle - p * frequency), std::nextafter(angle, INFINITY) - angle)
            << p << " " << i;
      }
    }
  }
}

TEST_F(RopeAbi, RotatesAsFloat64DoesByTheTablesAngles) {
  constexpr int kBatch = 2;
  constexpr int kLength = 5;
  constexpr int kDim = 12;
  const DeviceRows table = Table(131072 + kLength, kDim, 10000, 3);
  const std::vector<float> angles = Get(table);
  check::Random random(1);
  const std::vector<float> q = check::Normal(random, kBatch * kLength * 6 * kDim);
  const std::vector<float> k = check::Normal(random, kBatch * kLength * 2 * kDim);
  for (const int offset : {0, 7, 131072}) {
    const auto expected = [&](const std::vector<float>& x, int heads) {
      naive::Vector all;
      for (int head = 0; head * kDim < std::ssize(x); ++head) {
        const float* row = &angles[(head / heads % kLength + offset) * kDim / 2];
        const naive::Vector y =
            naive::Rotate(std::span(x).subspan(head * kDim, kDim), {row, row + kDim / 2}, true);
        all.insert(all.end(), y.begin(), y.end());
      }
      return all;
    };
    const DeviceRows device_q = Put(q);
    const DeviceRows device_k = Put(k);
    const DeviceRows out(*backend_, 1, device_q->width);
    ASSERT_EQ(cuda_rope_forward(device_q->data, table->data, out->data, kBatch, kLength, 6, kDim,
                                offset, nullptr),
              0);
    EXPECT_TRUE(kernels::AllNear(Get(out), expected(q, 6), 1e-5));
    EXPECT_EQ(Get(device_q), q);
    ASSERT_EQ(cuda_rope_qk(device_q->data, device_k->data, table->data, device_q->data,
                           device_k->data, kBatch, kLength, 6, 2, kDim, offset, nullptr),
              0);
    EXPECT_EQ(Get(device_q), Get(out));
    EXPECT_TRUE(kernels::AllNear(Get(device_k), expected(k, 2), 1e-5));
  }
}

}  // namespace
}  // namespace ropewalk
