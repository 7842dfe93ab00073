// Block formats give each lane a block of its own. Sums then run in one order whatever the width of a vector, and
// nothing has to be reduced across lanes.
#if defined(ONNXQ_KERNELS_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXQ_KERNELS_PANEL_INL_H
#undef ONNXQ_KERNELS_PANEL_INL_H
#else
#define ONNXQ_KERNELS_PANEL_INL_H
#endif

#include "kernels/channels.h"
#include "kernels/vectors-inl.h"

#include <hwy/cache_control.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {

inline constexpr std::size_t kLargestBlock = 256;
// Where channels are columns, this many make long reads, and their codes stay in the cache from block to block.
inline constexpr std::size_t kChannelsInBand = 512;

// The same steps of neighbouring channels: a vector for each step, a lane for each channel.
class Panel {
 public:
  // Takes as many of `steps` steps, and of kLanes channels, as there are. Spare lanes are zero.
  HWY_INLINE void load(const Channels& channels, std::size_t channel, std::size_t step, std::size_t steps) {
    lanes_ = std::min(kLanes, channels.count - channel);
    depth_ = std::min(steps, channels.depth - step);
    if (channels.are_rows) {
      if (lanes_ < kLanes) std::fill_n(values_.begin(), depth_ * kLanes, 0.0F);
      transpose_piece(channels.values.data() + channel * channels.depth + step, channels.depth, lanes_, depth_,
                      values_.data(), kLanes);
    } else {
      const std::size_t stride = channels.count;
      const float* from = channels.values.data() + step * stride + channel;
      // The processor cannot follow so many rows, so the next channels are fetched while these are worked on.
      const std::size_t ahead = channel + 3 * kLanes <= channels.count ? 2 * kLanes : 0;
      for (std::size_t i = 0, depth = depth_, lanes = lanes_; i < depth; ++i) {
        hwy::Prefetch(from + i * stride + ahead);
        set(i, load_some(kF32, from + i * stride, lanes));
      }
    }
    if (channels.factors.empty()) return;
    // A factor may carry a finite value to infinity.
    const Floats largest = all(std::numeric_limits<float>::max());
    for (std::size_t i = 0, depth = depth_; i < depth; ++i) {
      set(i, hn::Clamp(hn::Mul(at(i), all(channels.factors[step + i])), hn::Neg(largest), largest));
    }
  }

  HWY_INLINE std::size_t lanes() const { return lanes_; }
  HWY_INLINE std::size_t depth() const { return depth_; }
  HWY_INLINE Floats at(std::size_t step) const { return hn::Load(kF32, &values_[step * kLanes]); }
  HWY_INLINE void set(std::size_t step, Floats values) { hn::Store(values, kF32, &values_[step * kLanes]); }

 private:
  HWY_ALIGN std::array<float, kLargestBlock * kLanes> values_;
  std::size_t lanes_ = 0;
  std::size_t depth_ = 0;
};

// Calls visit(first channel, block) for every panel, in the order that follows memory best. The blocks of a channel
// come in order.
template <typename Visit>
HWY_INLINE void for_each_panel(const Channels& channels, std::size_t blocks, const Visit& visit) {
  const std::size_t band = channels.are_rows ? kLanes : kChannelsInBand;
  for (std::size_t first = 0; first < channels.count; first += band) {
    for (std::size_t block = 0; block < blocks; ++block) {
      for (std::size_t channel = first; channel < std::min(first + band, channels.count); channel += kLanes)
        visit(channel, block);
    }
  }
}

// Stores the low bytes of the first `lanes` lanes as Ts, `stride` of them apart.
template <typename T>
HWY_INLINE void scatter(Ints values, std::size_t lanes, T* to, std::size_t stride) {
  HWY_ALIGN std::array<std::int32_t, kLanes> held;
  hn::Store(values, kI32, held.data());
  if (HWY_LIKELY(lanes == kLanes)) {
#pragma GCC unroll 16
    for (std::size_t lane = 0; lane < kLanes; ++lane) std::memcpy(to + lane * stride, &held[lane], sizeof(T));
    return;
  }
  for (std::size_t lane = 0; lane < lanes; ++lane) std::memcpy(to + lane * stride, &held[lane], sizeof(T));
}

HWY_INLINE Floats power_below(Floats size) { return hn::And(size, from_bits(all_ints(0x7F800000))); }

// The finite float16 value that is nearest to a magnitude.
HWY_INLINE Floats nearest_half(Floats size) {
  size = hn::Min(size, all(65504));
  // The last place of this power of two is that of float16 at this size.
  const Floats shift = hn::Mul(hn::Max(power_below(size), all(0x1p-14F)), all(0x1p13F));
  return hn::Sub(hn::Add(size, shift), shift);
}

// Zero for zero.
HWY_INLINE Floats reciprocal(Floats values) {
  return hn::IfThenZeroElse(hn::Eq(values, all(0)), hn::Div(all(1), values));
}

}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
