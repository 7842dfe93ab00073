#include "encode/write_tensors.h"

#include <gtest/gtest.h>

#include <cmath>

#include "encode/stored_values.h"
#include "encode/written.h"

namespace onnxq::reference {
namespace {

using Rule = Int8Spec::Rule;

std::int64_t least_divisor(std::int64_t number) {
  std::int64_t divisor = std::min<std::int64_t>(number, 2);
  while (number % divisor != 0) ++divisor;
  return divisor;
}

// The source, a matrix, in every kind of form.
std::vector<TensorPtr> all_forms(const TensorPtr& source) {
  Encoders encoders;
  const std::int64_t rows = source->dims[0];
  std::vector<TensorPtr> forms{source, encoders.half(source, {}), encoders.transposed(source, rows)};
  for (const Axis axis : {Axis::kRows, Axis::kColumns}) {
    const std::int64_t channels = source->dims[axis == Axis::kRows ? 0 : 1];
    const auto scaling = std::make_shared<Floats>(factors(static_cast<std::size_t>(source->elements() / channels)));
    for (const Int8Spec& spec : {
             Int8Spec{.rows = rows, .channels = axis, .factors = scaling},
             Int8Spec{rows, axis, 0, Rule::kOnnxRuntimeUnsigned},
             Int8Spec{rows, axis, least_divisor(channels), Rule::kOnnxRuntimeUnsigned, false, rows},
             Int8Spec{rows, axis, channels / least_divisor(channels), Rule::kCentred, true, rows / least_divisor(rows)},
         }) {
      const Int8Tensors int8 = encoders.int8(source, spec);
      forms.insert(forms.end(), {int8.codes, int8.scales, int8.zero_points});
    }
    for (const int bits : {2, 4}) {
      const BlockTensors blocks = encoders.blocks(source, {.rows = rows,
                                                           .channels = axis,
                                                           .bits = bits,
                                                           .block_size = 16,
                                                           .factors = scaling,
                                                           .importance = scaling,
                                                           .spare_channels = bits - 2});
      forms.insert(forms.end(), {blocks.codes, blocks.scales, blocks.zero_points});
    }
    const Bnb4Tensors bnb4 = encoders.bnb4(source, {.rows = rows, .channels = axis, .block_size = 32});
    forms.insert(forms.end(), {bnb4.codes, bnb4.absmax});
  }
  return forms;
}

void expect_same(const Written& actual, const Written& expected) {
  for (std::size_t i = 0; i < expected.tensors.size(); ++i) {
    EXPECT_TRUE(actual.tensors[i] == expected.tensors[i]) << "form " << i;
  }
}

TensorPtr random_matrix(const Dims& dims, ElementType type = ElementType::kFloat) {
  return source_of(heavy_tailed(static_cast<std::size_t>(dims[0] * dims[1])), dims, type);
}

TEST(WriteTensors, BytesDoNotDependOnTheBudget) {
  for (const Dims& dims : std::vector<Dims>{{1, 1}, {1, 2503}, {2503, 1}, {3, 2310}, {2310, 3}, {96, 64}, {75, 133}}) {
    const std::vector<TensorPtr> forms =
        all_forms(random_matrix(dims, dims[0] == 96 ? ElementType::kHalf : ElementType::kFloat));
    const Written expected = written(forms);
    for (const std::uint64_t memory : {2000U, 20000U, 70000U}) {
      SCOPED_TRACE(testing::Message() << dims[0] << " x " << dims[1] << " in " << memory);
      expect_same(written(forms, memory), expected);
    }
  }
}

TEST(WriteTensors, BytesDoNotDependOnTheThreads) {
  const std::vector<TensorPtr> forms = all_forms(random_matrix({217, 230}));
  expect_same(written(forms, 30000, 4), written(forms));
}

TEST(WriteTensors, BytesDoNotDependOnTheInstructionSet) {
  for (const Sample& sample : samples(std::size_t{70} * 35)) {
    SCOPED_TRACE(sample.name);
    const std::vector<TensorPtr> forms = all_forms(source_of(sample.values, {70, 35}));
    const Written expected = written(forms);
    for_each_simd_target([&] { expect_same(written(forms), expected); });
  }
}

TEST(WriteTensors, ReadsASourceOnceForAllItsEncoders) {
  const TensorPtr source = random_matrix({768, 512});
  Encoders encoders;
  const TensorPtr codes = encoders.int8(source, {.rows = 768}).codes;
  const Written result = written({encoders.half(source, {}), codes, encoders.blocks(source, {.rows = 768}).codes,
                                  encoders.bnb4(source, {.rows = 768}).codes, codes});
  EXPECT_EQ(reads_of(*source).bytes, source->byte_size());
  EXPECT_TRUE(result.tensors[1] == result.tensors[4]);
}

TEST(WriteTensors, ReadsNoMoreAtOnceThanTheBudgetHolds) {
  constexpr std::uint64_t kMemory = 64 << 10;
  for (const Dims& dims : std::vector<Dims>{{2, 20000}, {20000, 2}, {200, 200}}) {
    const TensorPtr source = random_matrix(dims);
    written(all_forms(source), kMemory);
    EXPECT_LE(reads_of(*source).longest, kMemory);
  }
}

TEST(WriteTensors, CopiesManySmallTensorsAndEmptyOnes) {
  std::vector<TensorPtr> tensors{make_floats({0}, {})};
  for (int i = 1; i < 3000; ++i) tensors.push_back(make_scalar(static_cast<float>(i)));
  const Written result = written(tensors, kAmpleMemory, 2);
  for (std::size_t i = 1; i < tensors.size(); ++i)
    ASSERT_EQ(result.tensors[i], bytes_of(Floats{static_cast<float>(i)}));
}

TEST(WriteTensors, ReportsNanAndInfinityWithTheExtremesOfTheWholeSource) {
  for (const float bad : {NAN, -INFINITY}) {
    Floats values(std::size_t{70} * 35, 1);
    values.front() = -9;
    values[2000] = bad;
    const TensorPtr source = source_of(values, {70, 35});
    for_each_simd_target([&] {
      const std::vector<UnsuitedTensor> unsuited = written(all_forms(source), 10000).unsuited;
      ASSERT_EQ(unsuited.size(), 1U);
      EXPECT_EQ(unsuited[0].source, source);
      EXPECT_EQ(unsuited[0].extremes.largest_finite, 9);
      EXPECT_EQ(unsuited[0].extremes.has_nan, std::isnan(bad));
      EXPECT_EQ(unsuited[0].extremes.has_infinity, std::isinf(bad));
    });
    EXPECT_TRUE(written({Encoders().half(source, kScriptHalf)}).unsuited.empty());
  }
}

TEST(WriteTensors, ReportsWhatFloat16CannotHoldInOrder) {
  const TensorPtr large = source_of({1, 1e5F}, {2});
  const TensorPtr tiny = source_of({0, 1e-6F}, {2});
  Encoders encoders;
  const std::vector<UnsuitedTensor> unsuited =
      written({encoders.blocks(tiny, {}).codes, encoders.half(large, {})}).unsuited;
  ASSERT_EQ(unsuited.size(), 2U);
  EXPECT_EQ(unsuited[0].source, tiny);
  EXPECT_EQ(unsuited[1].source, large);
  EXPECT_TRUE(written({encoders.int8(large, {}).codes, encoders.blocks(tiny, {.scale_type = ElementType::kFloat}).codes,
                       encoders.blocks(source_of({0, 1e-6F}, {2}, ElementType::kHalf), {}).codes})
                  .unsuited.empty());
}

TEST(ReadFloats, WidensAnyRangeOfFloat16) {
  const Floats values = gaussian(40000);
  Floats out(39000);
  read_floats(*source_of(values, {40000}, ElementType::kHalf), 7, out);
  for (std::size_t i = 0; i < out.size(); ++i) ASSERT_EQ(out[i], from_half(to_half(values[i + 7])));
}

TEST(CompareTensors, SeesOneBitAnywhere) {
  for (const ElementType type : {ElementType::kFloat, ElementType::kHalf}) {
    for (const Dims& dims : std::vector<Dims>{{1, 1}, {90, 75}, {3, 900}, {900, 3}}) {
      const auto rows = static_cast<std::size_t>(dims[0]);
      Floats values = gaussian(rows * static_cast<std::size_t>(dims[1]));
      const std::vector<std::size_t> places{0, values.size() / 2, values.size() - 1};
      for (const std::size_t place : places) values[place] = 0;
      const TensorPtr source = source_of(values, dims, type);
      std::vector<Comparison> comparisons;
      const auto compare_with = [&](const Floats& other) {
        comparisons.push_back({source, source_of(other, dims, type)});
        comparisons.push_back({source, source_of(transposed(other, rows), {dims[1], dims[0]}, type), true});
      };
      compare_with(values);
      for (const std::size_t place : places) {
        Floats other = values;
        other[place] = -0.0F;
        compare_with(other);
      }
      for (const std::uint64_t memory : {std::uint64_t{8000}, kAmpleMemory}) {
        Workers workers(2, kAmpleMemory);
        EXPECT_EQ(compare_tensors(comparisons, workers, memory),
                  (std::vector{true, true, false, false, false, false, false, false}));
      }
    }
  }
}

}  // namespace
}  // namespace onnxq::reference
