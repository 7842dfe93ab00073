#include "kernels/elements.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "kernels/reference.h"
#include "kernels/simd.h"
#include "onnxq/error.h"

namespace onnxq::reference {
namespace {

TEST(Simd, ForcesEachTargetAndRefusesOthers) {
  ASSERT_FALSE(simd_targets().empty());
  for (const std::string& target : simd_targets()) {
    force_simd_target(target);
    EXPECT_EQ(simd_target(), target);
  }
  force_simd_target("");
  EXPECT_THROW(force_simd_target("MMX"), Error);
}

TEST(Simd, ObeysTheEnvironment) {
  const char* found = std::getenv("ONNXQ_SIMD");
  const std::string before = found != nullptr ? found : "";
  const auto set = [](const std::string& name) {
#ifdef _WIN32
    _putenv_s("ONNXQ_SIMD", name.c_str());
#else
    setenv("ONNXQ_SIMD", name.c_str(), 1);
#endif
    force_simd_target("");
  };
  set(simd_targets().back());
  EXPECT_EQ(simd_target(), simd_targets().back());
  set("MMX");
  try {
    kernels::largest_magnitude({});
    ADD_FAILURE() << "an unknown name was accepted";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kUsage);
  }
  set(before);
}

TEST(Halves, EveryFloat16WidensExactlyAndComesBack) {
  std::vector<std::uint16_t> halves(65536 + 3);
  std::iota(halves.begin(), halves.end(), std::uint16_t{0});
  for_each_simd_target([&] {
    Floats values(halves.size());
    kernels::widen_halves(halves, values);
    for (std::size_t i = 0; i < halves.size(); ++i) {
      const float expected = from_half(halves[i]);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(values[i]) : values[i] == expected) << i;
    }
    std::vector<std::uint16_t> back(halves.size());
    kernels::round_to_halves(values, back);
    EXPECT_EQ(back, halves);
  });
}

TEST(Halves, RoundOnAndAroundEveryTie) {
  Floats values{0.0F, -0.0F, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, 65520, 1e-8F};
  for (std::uint16_t half = 0; half < 0x7BFF; ++half) {
    const float tie = (from_half(half) + from_half(static_cast<std::uint16_t>(half + 1))) / 2;
    values.insert(values.end(), {tie, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, INFINITY)});
  }
  for (const auto& bounds : {std::pair{0.0F, 65504.0F}, std::pair{1e-7F, 1e4F}}) {
    const std::vector<std::uint16_t> expected = to_halves(values, bounds.first, bounds.second);
    for_each_simd_target([&] {
      std::vector<std::uint16_t> halves(values.size());
      kernels::round_to_halves(values, halves, bounds.first, bounds.second);
      EXPECT_EQ(halves, expected);
    });
  }
}

TEST(Halves, ScriptClampKeepsTinyValuesMasksAndNan) {
  const Floats values{1e-30F, -3.4e38F, std::bit_cast<float>(0x7F800001)};
  for_each_simd_target([&] {
    std::vector<std::uint16_t> halves(values.size());
    kernels::round_to_halves(values, halves, 1e-7F, 1e4F);
    EXPECT_EQ(halves, (std::vector<std::uint16_t>{0x0002, 0xF0E2, 0x7C01}));
  });
}

TEST(LargestMagnitude, FindsItAtEveryPlace) {
  for_each_simd_target([] {
    EXPECT_EQ(kernels::largest_magnitude({}), 0);
    for (std::size_t place = 0; place < 83; ++place) {
      Floats values(83, 1);
      values[place] = -2;
      ASSERT_EQ(kernels::largest_magnitude(values), 2);
      values[place] = -INFINITY;
      ASSERT_EQ(kernels::largest_magnitude(values), INFINITY);
      values[(place + 7) % values.size()] = NAN;
      ASSERT_TRUE(std::isnan(kernels::largest_magnitude(values)));
    }
  });
}

TEST(Transpose, MatchesTheScalarVersion) {
  for (const std::size_t rows : {1U, 5U, 16U, 147U}) {
    for (const std::size_t columns : {1U, 7U, 32U, 150U}) {
      const Floats values = gaussian(rows * columns);
      Octets bytes = bytes_of(values);
      bytes.resize(values.size());
      for_each_simd_target([&] {
        Floats out(values.size());
        kernels::transpose(values, rows, columns, columns, out);
        EXPECT_EQ(out, transposed(values, rows));
        Octets out_bytes(bytes.size());
        kernels::transpose_bytes(bytes, rows, out_bytes);
        EXPECT_EQ(out_bytes, transposed(bytes, rows));
      });
    }
  }
}

}  // namespace
}  // namespace onnxq::reference
