#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "encode/factored_hessian.h"
#include "encode/written.h"
#include "testing.h"

namespace onnxq::reference {
namespace {

// Neither is a multiple of a strip, and the last block is short.
constexpr std::size_t kDepth = 150;
constexpr std::size_t kChannels = 70;
constexpr float kShrinkage = 0.02F;
constexpr float kFloor = 0.25F;

// Of inputs whose neighbouring steps are much alike, and whose sizes vary.
double moment(std::size_t j, std::size_t k) {
  static const Floats kSizes = factors(kDepth);
  return kSizes[j] * kSizes[k] * std::pow(0.9, static_cast<double>(std::max(j, k) - std::min(j, k)));
}

Floats triangle() {
  Floats values;
  for (std::size_t j = 0; j < kDepth; ++j) {
    for (std::size_t k = 0; k <= j; ++k) values.push_back(static_cast<float>(moment(j, k)));
  }
  return values;
}

BlockSpec spec_with(const Floats& lower_half, int bits = 4, bool symmetric = false) {
  auto importance = std::make_shared<Floats>();
  for (std::size_t step = 0; step < kDepth; ++step)
    importance->push_back(static_cast<float>(moment(step, step)) + kFloor);
  const Octets bytes = bytes_of(lower_half);
  return {.rows = kDepth,
          .bits = bits,
          .symmetric = symmetric,
          .importance = importance,
          .hessian = {bytes.empty() ? nullptr : memory_bytes({bytes.begin(), bytes.end()}), kShrinkage, kFloor}};
}

// Codes, float32 scales and any zero points.
std::vector<Octets> encoded(const Floats& weight, const BlockSpec& spec, unsigned threads = 1) {
  const BlockTensors tensors = Encoders().blocks(source_of(weight, {std::ssize(weight)}), spec);
  std::vector<TensorPtr> parts = {tensors.codes, tensors.wide_scales};
  if (tensors.zero_points) parts.push_back(tensors.zero_points);
  return written(parts, threads == 1 ? kAmpleMemory : 1 << 18, threads).tensors;
}

// One element of a [kDepth, kChannels] weight, as it is stored.
struct Stored {
  int code;
  int zero;
  float scale;

  Stored(const std::vector<Octets>& parts, const Floats& scales, const BlockSpec& spec, std::size_t step,
         std::size_t channel) {
    const std::size_t blocks = scales.size() / kChannels;
    const auto block_size = static_cast<std::size_t>(spec.block_size);
    const auto field = [&](const Octets& bytes, std::size_t index) {
      const std::size_t bit = channel * bytes.size() / kChannels * 8 + index * static_cast<std::size_t>(spec.bits);
      return bytes[bit / 8] >> bit % 8 & ((1 << spec.bits) - 1);
    };
    code = field(parts[0], step);
    zero = spec.symmetric ? 1 << (spec.bits - 1) : field(parts[2], step / block_size);
    scale = scales[channel * blocks + step / block_size];
  }

  float value() const { return static_cast<float>(code - zero) * scale; }
};

// The mean squared error of the products.
double loss(const Floats& weight, const BlockSpec& spec) {
  const std::vector<Octets> parts = encoded(weight, spec);
  const Floats scales = floats_in(parts[1]);
  Floats errors = weight;
  for (std::size_t at = 0; at < errors.size(); ++at)
    errors[at] -= Stored(parts, scales, spec, at / kChannels, at % kChannels).value();
  double sum = 0;
  for (std::size_t at = 0; at < kDepth * kDepth; ++at) {
    const double shared = moment(at / kDepth, at % kDepth);
    for (std::size_t channel = 0; channel < kChannels; ++channel) {
      sum += shared * errors[at / kDepth * kChannels + channel] * errors[at % kDepth * kChannels + channel];
    }
  }
  return sum;
}

TEST(FactoredHessian, MultipliesBackToTheShrunkenHessian) {
  Workers workers(2, kAmpleMemory);
  const FactoredHessian factored(spec_with(triangle()), workers);
  const auto [order, pivots, coefficients] = factored.feedback();
  for (std::size_t a = 0; a < kDepth; ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      double sum = pivots[a] * (a == b ? 1 : coefficients[a][b]);
      for (std::size_t later = a + 1; later < kDepth; ++later)
        sum += pivots[later] * coefficients[later][a] * coefficients[later][b];
      const double own = moment(order[a], order[b]);
      ASSERT_NEAR(sum * kFloor, a == b ? own + kFloor : own * (1 - kShrinkage), 1e-3) << a << ", " << b;
    }
  }
}

TEST(FactoredHessian, RefusesWhatNoInputsCouldGive) {
  for (const float wrong : {1e3F, std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
    Floats values = triangle();
    values[values.size() - 100] = wrong;
    Workers workers(1, kAmpleMemory);
    EXPECT_THAT(refusal_of([&] { FactoredHessian(spec_with(values), workers); }),
                testing::HasSubstr("no inputs could"));
  }
}

// On the grids that the kernel chose, which the test of the loss judges.
void expect_scalar_codes(const Floats& weight, const BlockSpec& spec, const std::vector<Octets>& parts) {
  Workers workers(1, kAmpleMemory);
  const FactoredHessian factored(spec, workers);
  const kernels::Feedback feedback = factored.feedback();
  const Floats scales = floats_in(parts[1]);
  for (std::size_t channel = 0; channel < kChannels; ++channel) {
    Floats errors;
    for (const std::uint32_t step : feedback.order) {
      const float value = weight[step * kChannels + channel];
      float target = value;
      for (std::size_t turn = 0; turn < errors.size(); ++turn)
        target += feedback.coefficients[errors.size()][turn] * errors[turn];
      const Stored stored(parts, scales, spec, step, channel);
      const int code = static_cast<int>(std::nearbyint(target * (1 / stored.scale))) + stored.zero;
      ASSERT_EQ(stored.code, std::clamp(code, 0, (1 << spec.bits) - 1)) << step << ", " << channel;
      errors.push_back(value - stored.value());
    }
  }
}

TEST(Feedback, MatchesTheScalarVersionOnEveryTargetAndThreadCount) {
  const Floats weight = heavy_tailed(kDepth * kChannels);
  for (const int bits : {2, 4}) {
    for (const bool symmetric : {false, true}) {
      const BlockSpec spec = spec_with(triangle(), bits, symmetric);
      const std::vector<Octets> expected = encoded(weight, spec);
      expect_scalar_codes(weight, spec, expected);
      for_each_simd_target([&] { EXPECT_EQ(encoded(weight, spec, 3), expected); });
    }
  }
}

TEST(Feedback, DoesNotDependOnTheOrientation) {
  const Floats weight = gaussian(kDepth * kChannels);
  BlockSpec by_rows = spec_with(triangle());
  by_rows.rows = kChannels;
  by_rows.channels = Axis::kRows;
  EXPECT_EQ(encoded(transposed(weight, kDepth), by_rows), encoded(weight, spec_with(triangle())));
}

TEST(Feedback, HalvesTheErrorOfTheSearchOnCorrelatedInputs) {
  const Floats weight = gaussian(kDepth * kChannels);
  for (const int bits : {2, 4}) {
    EXPECT_LT(loss(weight, spec_with(triangle(), bits)), 0.5 * loss(weight, spec_with({}, bits))) << bits;
  }
}

TEST(Feedback, KeepsZerosExact) { EXPECT_EQ(loss(Floats(kDepth * kChannels), spec_with(triangle())), 0); }

}  // namespace
}  // namespace onnxq::reference
