#include "encode/encoders.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "encode/stored_values.h"
#include "encode/written.h"

namespace onnxq::reference {
namespace {

using Rule = Int8Spec::Rule;

struct Int8Values {
  std::vector<int> codes;
  Floats scales;
  std::vector<int> zeros;
};

Int8Values int8_of(const Floats& values, const Int8Spec& spec) {
  const Int8Tensors tensors = Encoders().int8(source_of(values, {std::ssize(values)}), spec);
  const Written result = written({tensors.codes, tensors.scales, tensors.zero_points});
  const auto integers = [&](const Octets& bytes) {
    std::vector<int> numbers;
    for (const std::uint8_t byte : bytes)
      numbers.push_back(tensors.codes->type == ElementType::kInt8 && byte > 127 ? byte - 256 : byte);
    return numbers;
  };
  return {integers(result.tensors[0]), floats_in(result.tensors[1]), integers(result.tensors[2])};
}

TEST(Int8Encoder, SignedCodesFollowOnnxRuntime) {
  const Floats values{-127, 0.5F, 1.5F, 64};
  Int8Spec spec{.channels_per_scale = 0, .rule = Rule::kOnnxRuntimeSigned};
  const Int8Values full = int8_of(values, spec);
  EXPECT_EQ(full.codes, (std::vector{-127, 0, 2, 64}));
  EXPECT_EQ(full.scales, Floats{1});
  spec.reduce_range = true;
  const Int8Values reduced = int8_of(values, spec);
  EXPECT_EQ(reduced.codes, (std::vector{-64, 0, 1, 32}));
  EXPECT_EQ(reduced.scales, Floats{254.0F / 128});
}

TEST(Int8Encoder, UnsignedCodesFollowOnnxRuntime) {
  // Both the zero point and the top code round up from a tie, so a reduced range reaches 128.
  const Int8Values tied =
      int8_of({-63.5F, 63.5F}, {.rows = 2, .rule = Rule::kOnnxRuntimeUnsigned, .reduce_range = true});
  EXPECT_EQ(tied.zeros, std::vector{64});
  EXPECT_EQ(tied.codes, (std::vector{0, 128}));
  const Int8Values rows =
      int8_of({51, 255, -510, -3, 1e-38F, 0}, {.rows = 3, .channels = Axis::kRows, .rule = Rule::kOnnxRuntimeUnsigned});
  EXPECT_EQ(rows.scales, (Floats{1, 2, 1}));
  EXPECT_EQ(rows.zeros, (std::vector{0, 255, 0}));
  EXPECT_EQ(rows.codes, (std::vector{51, 255, 0, 253, 0, 0}));
}

TEST(Int8Encoder, NeighboursShareAScaleAndBatchesAreTransposed) {
  const Int8Values result = int8_of(
      {1, 2, 3, 4, 5, 127, 2, 4, 6, 8, 10, 254},
      {.rows = 4, .channels = Axis::kRows, .channels_per_scale = 2, .rule = Rule::kSigned, .transposed_batch = 2});
  EXPECT_EQ(result.scales, (Floats{1, 2}));
  EXPECT_EQ(result.codes, (std::vector{1, 4, 2, 5, 3, 127, 1, 4, 2, 5, 3, 127}));
}

TEST(Int8Encoder, FactorsApplyAlongTheDepth) {
  const auto scaling = std::make_shared<Floats>(Floats{127, 2});
  const Int8Values result = int8_of({1, -1, 3, 4}, {.rows = 2, .rule = Rule::kCentred, .factors = scaling});
  EXPECT_EQ(result.codes, (std::vector{255, 1, 134, 136}));
  EXPECT_EQ(result.zeros, (std::vector{128, 128}));
}

TEST(Int8Encoder, DefaultRulesStayFiniteAndWithinAStep) {
  for (const Sample& sample : samples(std::size_t{33} * 20)) {
    for (const Rule rule : {Rule::kSigned, Rule::kSignedPairs, Rule::kCentred}) {
      for (const bool reduce_range : {false, true}) {
        SCOPED_TRACE(sample.name);
        const Int8Values result = int8_of(sample.values, {.rows = 33, .rule = rule, .reduce_range = reduce_range});
        for (std::size_t i = 0; i < sample.values.size(); ++i) {
          const int code = result.codes[i] - result.zeros[i % 20];
          const float scale = result.scales[i % 20];
          ASSERT_LE(std::abs(code), reduce_range ? 64 : 127);
          // The largest floats are first drawn in, by less than two steps.
          ASSERT_LE(std::abs(static_cast<float>(code) * scale - sample.values[i]),
                    scale * (sample.name == "huge" ? 2.5 : 0.5001));
        }
      }
    }
  }
}

TEST(Int8Encoder, PairsNeverSaturateAndWasteNoRange) {
  for (const Sample& sample : samples(std::size_t{40} * 31)) {
    SCOPED_TRACE(sample.name);
    const Int8Values by_rows = int8_of(sample.values, {.rows = 40, .channels = Axis::kRows});
    EXPECT_EQ(transposed(int8_of(transposed(sample.values, 40), {.rows = 31}).codes, 31), by_rows.codes);
    for (std::size_t channel = 0; channel < 40; ++channel) {
      int reach = 0;
      for (std::size_t step = 0; step < 31; ++step) {
        const int code = by_rows.codes[channel * 31 + step];
        const int sum = step % 2 == 1 ? code + by_rows.codes[channel * 31 + step - 1] : 0;
        reach = std::max({reach, std::abs(code), std::abs(sum)});
      }
      ASSERT_LE(reach, 128);
      ASSERT_TRUE(sample.name != "gaussian" || reach >= 126);
    }
  }
}

TEST(BlockEncoder, HasTheLayoutOfMatMulNBits) {
  const Floats values = gaussian(std::size_t{75} * 3);
  for (const int bits : {2, 4}) {
    const BlockTensors tensors =
        Encoders().blocks(source_of(values, {75, 3}), {.rows = 75, .bits = bits, .scale_type = ElementType::kFloat});
    EXPECT_EQ(tensors.codes->dims, (Dims{3, 3, std::int64_t{4} * bits}));
    const Written result =
        written({tensors.codes, tensors.scales, tensors.zero_points, script_half_scales(*tensors.scales)});
    const Blocks expected = blocks({values, 3, 75}, {.bits = bits, .search = true});
    EXPECT_EQ(result.tensors[0], expected.codes);
    EXPECT_EQ(result.tensors[1], bytes_of(expected.scales));
    EXPECT_EQ(result.tensors[3], bytes_of(to_halves(expected.scales, 1e-7F, 1e4F)));
    Octets zeros;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const std::uint8_t* own = &expected.zeros[3 * channel];
      const int packed = own[0] | own[1] << bits | own[2] << (2 * bits) | 1 << (4 * bits - 1);
      for (int shift = 0; shift < 4 * bits; shift += 8) zeros.push_back(static_cast<std::uint8_t>(packed >> shift));
    }
    EXPECT_EQ(result.tensors[2], zeros);
    EXPECT_EQ(script_half_scales(*tensors.codes), nullptr);
  }
}

TEST(BlockEncoder, SpareChannelsFollowTheOthersAndAreZero) {
  const TensorPtr source = source_of(gaussian(std::size_t{128} * 3), {128, 3});
  const auto bytes = [&](std::int64_t spare) {
    const BlockTensors tensors = Encoders().blocks(source, {.rows = 128, .spare_channels = spare});
    EXPECT_EQ(tensors.codes->dims, (Dims{3 + spare, 4, 16}));
    return written({tensors.codes, tensors.scales, tensors.zero_points, tensors.wide_scales}).tensors;
  };
  std::vector<Octets> expected = bytes(0);
  for (Octets& part : expected) part.resize(part.size() / 3 * 5);
  EXPECT_EQ(bytes(2), expected);
}

TEST(BlockEncoder, Float16SourcesGiveFloat16Scales) {
  const TensorPtr source = source_of(gaussian(std::size_t{64} * 5), {5, 64}, ElementType::kHalf);
  const BlockTensors tensors = Encoders().blocks(
      source, {.rows = 5, .channels = Axis::kRows, .symmetric = true, .rule = BlockSpec::Rule::kRound});
  EXPECT_EQ(tensors.zero_points, nullptr);
  const Floats values = read_floats(*source);
  const Blocks expected = blocks({values, 5, 64, true}, {.symmetric = true, .half_scales = true});
  EXPECT_EQ(written({tensors.codes, tensors.scales}).tensors,
            (std::vector{expected.codes, bytes_of(to_halves(expected.scales))}));
}

TEST(Bnb4Encoder, BlocksCrossChannelsAndAnOddCountEndsInZero) {
  for (const auto& [count, depth] : {std::pair{1U, 1U}, {7U, 33U}, {41U, 3U}, {3U, 32U}}) {
    for (const Sample& sample : samples(std::size_t{count} * depth)) {
      for (const bool by_rows : {false, true}) {
        const Bnb4Spec spec{by_rows ? count : depth, by_rows ? Axis::kRows : Axis::kColumns, 16, !by_rows};
        const Bnb4Tensors tensors = Encoders().bnb4(source_of(sample.values, {count, depth}), spec);
        const Bnb4 expected = bnb4({sample.values, count, depth, by_rows}, 16, spec.normal_float);
        ASSERT_EQ(written({tensors.codes, tensors.absmax}).tensors,
                  (std::vector{expected.codes, bytes_of(expected.absmax)}))
            << sample.name << ", " << count << " x " << depth;
      }
    }
  }
}

TEST(HalfEncoder, IsLazyUnlessTheSourceIsInMemory) {
  const Floats values{1, -3.4e38F, 1e-30F, 0.1F};
  const Octets expected = bytes_of(to_halves(values, 1e-7F, 1e4F));
  Encoders encoders;
  const TensorPtr lazy = encoders.half(source_of(values, {2, 2}), kScriptHalf);
  const TensorPtr stored = encoders.half(make_floats({2, 2}, values), kScriptHalf);
  EXPECT_NE(lazy->encoder, nullptr);
  EXPECT_NE(stored->bytes, nullptr);
  EXPECT_EQ(lazy->dims, (Dims{2, 2}));
  EXPECT_EQ(written({lazy, stored}).tensors, (std::vector{expected, expected}));
}

TEST(TransposeEncoder, KeepsTheTypeAndTheBits) {
  Floats values = gaussian(std::size_t{5} * 21);
  values[3] = INFINITY;
  Encoders encoders;
  const TensorPtr floats = encoders.transposed(source_of(values, {5, 21}), 5);
  const Written result = written({floats, encoders.transposed(source_of(values, {5, 21}, ElementType::kHalf), 5)});
  EXPECT_EQ(floats->dims, (Dims{21, 5}));
  EXPECT_EQ(result.tensors, (std::vector{bytes_of(transposed(values, 5)), bytes_of(to_halves(transposed(values, 5)))}));
  EXPECT_TRUE(result.unsuited.empty());
}

TEST(Encoders, EqualRequestsShareAnEncoder) {
  const TensorPtr source = source_of(gaussian(32), {4, 8});
  const auto scaling = [](float value) { return std::make_shared<Floats>(4, value); };
  Encoders encoders;
  const auto encoder = encoders.int8(source, {.rows = 4, .factors = scaling(2)}).codes->encoder;
  EXPECT_EQ(encoders.int8(reshaped(source, {32}), {.rows = 4, .factors = scaling(2)}).codes->encoder, encoder);
  EXPECT_NE(encoders.int8(source, {.rows = 4, .factors = scaling(3)}).codes->encoder, encoder);
  EXPECT_EQ(encoders.half(source, {})->encoder, encoders.half(reshaped(source, {32}), {})->encoder);
  EXPECT_EQ(encoders.half(reshaped(source, {32}), {})->dims, Dims{32});
}

TEST(Encoders, RefuseRequestsThatDoNotFitTheSource) {
  const TensorPtr source = source_of(gaussian(32), {4, 8});
  Encoders encoders;
  EXPECT_THROW(encoders.int8(source, {.rows = 5}), std::invalid_argument);
  EXPECT_THROW(encoders.int8(source, {.rows = 4, .factors = std::make_shared<Floats>(8)}), std::invalid_argument);
  EXPECT_THROW(encoders.blocks(source, {.rows = 4, .block_size = 512}), std::invalid_argument);
}

}  // namespace
}  // namespace onnxq::reference
