#include "base/elementary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace onnxq {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Elementary, AgreesWithTheMathsLibrary) {
  for (int step = -7000; step <= 7000; step += 3) {
    const double x = std::exp(step / 10.0);
    ASSERT_DOUBLE_EQ(elementary::exp(step / 10.0), x) << step;
    ASSERT_DOUBLE_EQ(elementary::log(x), std::log(x)) << step;
    ASSERT_DOUBLE_EQ(elementary::log2(x), std::log2(x)) << step;
  }
}

TEST(Elementary, GivesRotaryFrequenciesToTheLastBitOfAFloat) {
  for (const double base : {1e4, 1e5, 1.6e5, 5e5, 1e6}) {
    for (int channel = 0; channel < 768; ++channel) {
      const double exponent = static_cast<float>(channel) / 768;
      ASSERT_EQ(static_cast<float>(elementary::pow(base, exponent)), static_cast<float>(std::pow(base, exponent)));
    }
  }
}

TEST(Elementary, IsExactAtTheEdges) {
  for (int twos = -1074; twos < 1024; ++twos) ASSERT_EQ(elementary::log2(std::ldexp(1.0, twos)), twos);
  EXPECT_EQ(elementary::pow(0, 0), 1);
  EXPECT_EQ(elementary::pow(0, 2), 0);
  EXPECT_EQ(elementary::pow(0, -2), kInfinity);
  EXPECT_EQ(elementary::pow(kInfinity, 2), kInfinity);
  EXPECT_EQ(elementary::pow(1e300, 3), kInfinity);
  EXPECT_TRUE(std::isnan(elementary::pow(-1, 0.5)));
}

}  // namespace
}  // namespace onnxq
