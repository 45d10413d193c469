#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk::kernels {
namespace {

void CheckNorm(int size, int runs, bool centered, bool has_bias) {
  SCOPED_TRACE(fmt::format("{} runs of {}, centered {}, bias {}", runs, size, centered, has_bias));
  check::Random random(size);
  std::vector<float> x = check::Normal(random, 3 * runs * size);
  for (float& value : x) value += 2;
  x[0] = 1e5;
  const std::vector<float> weight = check::Normal(random, size);
  const std::vector<float> bias = check::Normal(random, size);
  naive::Vector expected;
  for (size_t first = 0; first < x.size(); first += size) {
    const naive::Vector y = naive::Normalize(std::span(x).subspan(first, size), centered, 1e-5);
    for (int i = 0; i < size; ++i) expected.push_back(y[i] * weight[i] + (has_bias ? bias[i] : 0));
  }
  ForEachTarget([&](Backend& backend) {
    const DeviceRows rows(backend, x, runs * size);
    const DeviceRows device_weight(backend, weight, size);
    const DeviceRows device_bias(backend, bias, size);
    const Norm norm = {size, device_weight->data, has_bias ? device_bias->data : nullptr, 1e-5F,
                       centered};
    backend.Normalize(*rows, norm, *rows);
    // Each of the 256 additions that follow the outlier in its lane may round.
    EXPECT_TRUE(AllNear(rows.Read(), expected, 5e-5, 1e-5));
  });
}

TEST(Normalize, MatchesTheNaiveNormsAtAnySize) {
  for (const int size : {7, 20, 64, 577, 4100}) {
    for (const int runs : {1, 3}) {
      CheckNorm(size, runs, /*centered=*/false, /*has_bias=*/false);
      CheckNorm(size, runs, /*centered=*/true, /*has_bias=*/false);
      CheckNorm(size, runs, /*centered=*/true, /*has_bias=*/true);
    }
  }
}

}  // namespace
}  // namespace ropewalk::kernels
