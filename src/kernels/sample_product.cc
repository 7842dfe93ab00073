#include "kernels/sample_product.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sample_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

using SampleTag = hn::CappedTag<float, kSamples>;
constexpr SampleTag kSome;
// Enough sums side by side to hide the latency of addition.
constexpr std::size_t kChains = 8;

template <std::size_t kCount, bool kAreRows>
HWY_INLINE void add_channels(const Channels& weights, std::size_t first, const float* samples, float* results) {
  const std::size_t channel_stride = kAreRows ? weights.depth : 1;
  const std::size_t step_stride = kAreRows ? 1 : weights.count;
  for (std::size_t lane = 0; lane < kSamples; lane += hn::MaxLanes(kSome)) {
    float* own = results + first * kSamples + lane;
    std::array<hn::Vec<SampleTag>, kCount> sums;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kCount; ++i) sums[i] = hn::LoadU(kSome, own + i * kSamples);
    const float* at = weights.values.data() + first * channel_stride;
    for (std::size_t step = 0; step < weights.depth; ++step) {
      const auto inputs = hn::LoadU(kSome, samples + step * kSamples + lane);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kCount; ++i)
        sums[i] = hn::Add(sums[i], hn::Mul(inputs, hn::Set(kSome, at[step * step_stride + i * channel_stride])));
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kCount; ++i) hn::StoreU(sums[i], kSome, own + i * kSamples);
  }
}

template <bool kAreRows>
HWY_INLINE void add_all(const Channels& weights, const float* samples, float* results) {
  std::size_t channel = 0;
  for (; channel + kChains <= weights.count; channel += kChains)
    add_channels<kChains, kAreRows>(weights, channel, samples, results);
  for (; channel < weights.count; ++channel) add_channels<1, kAreRows>(weights, channel, samples, results);
}

void add_sample_product(const Channels& weights, const float* samples, float* results) {
  if (weights.are_rows) {
    add_all<true>(weights, samples, results);
  } else {
    add_all<false>(weights, samples, results);
  }
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(add_sample_product);

void add_sample_product(const Channels& weights, std::span<const float> samples, std::span<float> results) {
  ONNXQ_DISPATCH(add_sample_product)(weights, samples.data(), results.data());
}

}  // namespace onnxq::kernels
#endif
