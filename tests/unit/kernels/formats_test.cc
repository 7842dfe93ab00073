#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "kernels/blocks.h"
#include "kernels/bnb4.h"
#include "kernels/int8.h"
#include "kernels/reference.h"

namespace onnxq::reference {
namespace {

using kernels::BlockCodecat;
using kernels::Channels;

// Every sample, in both orientations, and with factors unless they would overflow.
void for_each_matrix(std::size_t count, std::size_t depth, const std::function<void(const Channels&)>& check) {
  const Floats scaling = factors(depth);
  for (const Sample& sample : samples(count * depth)) {
    for (const bool are_rows : {false, true}) {
      SCOPED_TRACE(testing::Message() << sample.name << ", " << count << " x " << depth << ", rows: " << are_rows);
      check({sample.values, count, depth, are_rows});
      if (sample.name == "gaussian") check({sample.values, count, depth, are_rows, scaling});
    }
  }
}

void for_each_format(std::size_t block_size, const std::function<void(BlockCodecat)>& check) {
  for (const int bits : {2, 4}) {
    for (const bool symmetric : {false, true}) {
      for (const bool half_scales : {false, true}) {
        SCOPED_TRACE(testing::Message() << bits << " bits, symmetric: " << symmetric << ", half: " << half_scales);
        check({.bits = bits, .block_size = block_size, .symmetric = symmetric, .half_scales = half_scales});
      }
    }
  }
}

Blocks run_blocks(const Channels& channels, const BlockCodecat& format, const Floats& importance = {}) {
  const std::size_t count = channels.count * ((channels.depth + format.block_size - 1) / format.block_size);
  std::vector<std::uint32_t> words(count * format.block_size * static_cast<std::size_t>(format.bits) / 32, ~0U);
  Blocks result{{}, Floats(count), Octets(count)};
  kernels::encode_blocks(channels, format, importance, {words, result.scales, result.zeros});
  result.codes = bytes_of(words);
  return result;
}

void expect_scalar_blocks(const Channels& channels, const BlockCodecat& format, const Floats& importance = {}) {
  const Blocks expected = blocks(channels, format, importance);
  for_each_simd_target([&] {
    const Blocks actual = run_blocks(channels, format, importance);
    EXPECT_EQ(bytes_of(actual.scales), bytes_of(expected.scales));
    EXPECT_EQ(actual.zeros, expected.zeros);
    EXPECT_EQ(actual.codes, expected.codes);
  });
}

void expect_scalar_ranges(const Channels& channels, bool pairs) {
  Floats lows(channels.count);
  Floats highs(channels.count);
  for (std::size_t channel = 0; channel < channels.count; ++channel) {
    for (std::size_t step = 0; step < channels.depth; ++step) {
      const float value = value_at(channels, channel, step);
      const float sum = pairs && step % 2 == 1 ? value + value_at(channels, channel, step - 1) : 0;
      lows[channel] = std::min({lows[channel], value, sum});
      highs[channel] = std::max({highs[channel], value, sum});
    }
  }
  for_each_simd_target([&] {
    Floats actual_lows(channels.count, -9);
    Floats actual_highs(channels.count, 9);
    kernels::channel_ranges(channels, pairs, actual_lows, actual_highs);
    EXPECT_EQ(actual_lows, lows);
    EXPECT_EQ(actual_highs, highs);
  });
}

TEST(Int8Kernel, RangesMatchTheScalarVersion) {
  for (const std::size_t depth : {1U, 2U, 71U}) {
    for_each_matrix(19, depth, [](const Channels& channels) {
      expect_scalar_ranges(channels, false);
      expect_scalar_ranges(channels, true);
    });
  }
}

TEST(Int8Kernel, CodesMatchTheScalarVersion) {
  for_each_matrix(19, 37, [](const Channels& channels) {
    Floats scales;
    Floats zeros;
    Octets expected(channels.values.size());
    for (std::size_t channel = 0; channel < channels.count; ++channel) {
      scales.push_back(channel % 2 == 0 ? 1 : 0.01F * static_cast<float>(channel));
      zeros.push_back(static_cast<float>(channel * 3));
      for (std::size_t step = 0; step < channels.depth; ++step) {
        const float steps = std::nearbyint(std::clamp(value_at(channels, channel, step), -6.0F, 6.0F) / scales.back());
        expected[channels.are_rows ? channel * channels.depth + step : step * channels.count + channel] =
            static_cast<std::uint8_t>(static_cast<int>(std::clamp(steps + zeros.back(), -128.0F, 127.0F)));
      }
    }
    for_each_simd_target([&] {
      Octets codes(expected.size());
      kernels::encode_int8(channels, scales, zeros, {6, -128, 127}, codes);
      EXPECT_EQ(codes, expected);
    });
  });
}

TEST(BlockKernel, RoundingMatchesTheScalarVersion) {
  for_each_matrix(18, 37, [](const Channels& channels) {
    for_each_format(16, [&](const BlockCodecat& format) { expect_scalar_blocks(channels, format); });
  });
  for_each_matrix(1, 300, [](const Channels& channels) { expect_scalar_blocks(channels, {.block_size = 256}); });
}

TEST(BlockKernel, SearchMatchesTheScalarVersion) {
  for_each_matrix(18, 41, [](const Channels& channels) {
    for_each_format(32, [&](BlockCodecat format) {
      format.search = true;
      expect_scalar_blocks(channels, format, channels.are_rows ? factors(channels.depth, 3) : Floats());
    });
  });
}

TEST(BlockKernel, PadsAndSignsAsOnnxRuntimeDoes) {
  const Floats values{8, -4, 0.5F, 0, 0, 0};
  const Blocks result = run_blocks({values, 2, 3, true}, {.block_size = 16, .symmetric = true});
  EXPECT_EQ(bytes_of(result.scales), bytes_of(Floats{-1, -0.0F}));
  EXPECT_EQ(result.codes, (Octets{0xC0, 0x88, 0, 0, 0, 0, 0, 0, 0x88, 0x88, 0, 0, 0, 0, 0, 0}));
}

TEST(BlockKernel, SearchIsFiniteAndNeverWorseThanRounding) {
  const Floats importance = factors(70, 3);
  for_each_matrix(16, 70, [&](const Channels& channels) {
    for_each_format(32, [&](BlockCodecat format) {
      const std::vector<double> rounded = block_errors(channels, format, run_blocks(channels, format), importance);
      format.search = true;
      const std::vector<double> searched =
          block_errors(channels, format, run_blocks(channels, format, importance), importance);
      for (std::size_t block = 0; block < rounded.size(); ++block) {
        ASSERT_TRUE(std::isfinite(rounded[block]));
        // The search sums in float32.
        ASSERT_LE(searched[block], rounded[block] * (1 + 1e-5));
      }
    });
  });
}

double searched_over_rounded(const Floats& values, int bits, bool symmetric) {
  const Channels channels{values, 64, values.size() / 64};
  const auto total = [&](const BlockCodecat& format) {
    const std::vector<double> errors = block_errors(channels, format, run_blocks(channels, format));
    return std::accumulate(errors.begin(), errors.end(), 0.0);
  };
  return total({.bits = bits, .symmetric = symmetric, .search = true, .half_scales = true}) /
         total({.bits = bits, .symmetric = true});
}

TEST(BlockKernel, SearchBeatsSymmetricRounding) {
  const Floats normal = gaussian(1 << 17);
  const Floats heavy = heavy_tailed(1 << 17);
  EXPECT_LT(searched_over_rounded(normal, 4, false), 0.81);
  EXPECT_LT(searched_over_rounded(heavy, 4, false), 0.66);
  EXPECT_LT(searched_over_rounded(normal, 4, true), 0.90);
  EXPECT_LT(searched_over_rounded(normal, 2, false), 0.86);
  EXPECT_LT(searched_over_rounded(heavy, 2, false), 0.81);
  EXPECT_LT(searched_over_rounded(normal, 2, true), 0.85);
}

void expect_scalar_bnb4(const Channels& channels, std::size_t block_size) {
  for (const bool normal_float : {false, true}) {
    const Bnb4 expected = bnb4(channels, block_size, normal_float);
    for_each_simd_target([&] {
      std::vector<std::uint32_t> words(channels.values.size() / 8);
      Floats absmax(expected.absmax.size());
      kernels::encode_bnb4(channels, block_size, normal_float, words, absmax);
      EXPECT_EQ(bytes_of(absmax), bytes_of(expected.absmax));
      EXPECT_EQ(bytes_of(words), expected.codes);
    });
  }
}

TEST(Bnb4Kernel, MatchesTheScalarVersion) {
  for_each_matrix(19, 48, [](const Channels& channels) { expect_scalar_bnb4(channels, 16); });
  for_each_matrix(1, 512, [](const Channels& channels) { expect_scalar_bnb4(channels, 256); });
}

TEST(Bnb4Kernel, AValueOnABorderTakesTheLowerLevel) {
  Floats values(16);
  std::ranges::copy(Floats{1, -1, 0.5016634F, std::nextafter(0.5016634F, 1.0F)}, values.begin());
  for_each_simd_target([&] {
    std::vector<std::uint32_t> words(2);
    Floats absmax(1);
    kernels::encode_bnb4({values, 1, 16, true}, 16, true, words, absmax);
    EXPECT_EQ(bytes_of(words), (Octets{0xF0, 0xCD, 0x77, 0x77, 0x77, 0x77, 0x77, 0x77}));
  });
}

}  // namespace
}  // namespace onnxq::reference
