#include "kernels/numeric/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "kernels/numeric/half.h"
#include "kernels/ops/sampling.h"

namespace ropewalk::kernels {
namespace {

TEST(PortableMath, LogAndExpMatchTheCLibrary) {
  for (int i = -6000; i <= 6000; ++i) {
    const double x = i * 0.1137;
    EXPECT_NEAR(PortableExp(x) / std::exp(x), 1, 1e-12) << x;
    EXPECT_NEAR(PortableLog(std::exp(x)), x, 1e-12) << x;
  }
  EXPECT_EQ(PortableLog(1), 0);
  EXPECT_NEAR(PortableLog(1 - 0x1p-33) / std::log1p(-0x1p-33), 1, 1e-14);
}

TEST(PortableMath, SineAndCosineMatchTheCLibraryInEveryQuadrant) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20000; ++i) {
    const uint64_t angle = i < 8 ? uint64_t{1U * i} << 61 : random();
    const double radians = static_cast<double>(angle) * 0x1p-63 * std::numbers::pi;
    EXPECT_NEAR(SinCosOfTurns(angle).sin, std::sin(radians), 4e-8);
    EXPECT_NEAR(SinCosOfTurns(angle).cos, std::cos(radians), 4e-8);
  }
}

TEST(Half, EveryValueRoundTripsAndMidpointsRoundToEven) {
  EXPECT_EQ(HalfToFloat(0x3C00), 1);
  EXPECT_EQ(HalfToFloat(0x7BFF), 65504);
  EXPECT_EQ(HalfToFloat(0x8001), -0x1p-24F);
  for (uint16_t half = 0; half < 0x7BFF; ++half) {
    ASSERT_EQ(FloatToHalf(HalfToFloat(half)), half);
    const float midpoint = (HalfToFloat(half) + HalfToFloat(half + 1)) / 2;
    ASSERT_EQ(FloatToHalf(midpoint), half + half % 2);
  }
  EXPECT_EQ(FloatToHalf(65520), 0x7C00);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
}

// The known answers published with the Random123 library.
TEST(Philox, GivesThePublishedAnswers) {
  const PhiloxWords zero = Philox({0, 0, 0, 0}, 0);
  EXPECT_EQ((std::array{zero.w0, zero.w1, zero.w2, zero.w3}),
            (std::array{0x6627E8D5U, 0xE169C58DU, 0xBC57AC4CU, 0x9B00DBD8U}));
  const PhiloxWords pi =
      Philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822);
  EXPECT_EQ((std::array{pi.w0, pi.w1, pi.w2, pi.w3}),
            (std::array{0xD16CFE09U, 0x94FDCCEBU, 0x5001E420U, 0x24126EA1U}));
}

}  // namespace
}  // namespace ropewalk::kernels
