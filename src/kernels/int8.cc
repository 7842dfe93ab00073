#include "kernels/int8.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/int8.cc"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

// Adding this to a small number rounds it, ties to even, and leaves the integer in the low bits.
constexpr float kRounder = 0x1.8p23F;

struct Range {
  Floats low;
  Floats high;
};

HWY_INLINE void include_pair(Range& range, Floats even, Floats odd, bool with_sum) {
  Floats low = hn::Min(even, odd);
  Floats high = hn::Max(even, odd);
  if (with_sum) {
    // Factors may have made opposite infinities.
    Floats sum = hn::Add(even, odd);
    sum = hn::IfThenElseZero(hn::Eq(sum, sum), sum);
    low = hn::Min(low, sum);
    high = hn::Max(high, sum);
  }
  range = {hn::Min(range.low, low), hn::Max(range.high, high)};
}

// Splits at most `count` elements into those at even and at odd places. The other lanes are zero.
HWY_INLINE void load_pairs(const float* from, std::size_t count, Floats& even, Floats& odd) {
  if (HWY_LIKELY(count >= 2 * kLanes)) return hn::LoadInterleaved2(kF32, from, even, odd);
  std::array<float, 2 * kLanes> padded{};
  std::copy_n(from, count, padded.begin());
  hn::LoadInterleaved2(kF32, padded.data(), even, odd);
}

void row_ranges(const Channels& channels, bool pairs, float* lows, float* highs) {
  const std::size_t depth = channels.depth;
  for (std::size_t channel = 0; channel < channels.count; ++channel) {
    const float* row = channels.values.data() + channel * depth;
    Range range{all(0), all(0)};
    for (std::size_t step = 0; step < depth; step += 2 * kLanes) {
      Floats even = all(0);
      Floats odd = all(0);
      load_pairs(row + step, depth - step, even, odd);
      if (!channels.factors.empty()) {
        Floats even_factors = all(0);
        Floats odd_factors = all(0);
        load_pairs(channels.factors.data() + step, depth - step, even_factors, odd_factors);
        even = hn::Mul(even, even_factors);
        odd = hn::Mul(odd, odd_factors);
      }
      include_pair(range, even, odd, pairs);
    }
    lows[channel] = hn::GetLane(hn::MinOfLanes(kF32, range.low));
    highs[channel] = hn::GetLane(hn::MaxOfLanes(kF32, range.high));
  }
}

HWY_INLINE float factor_at(const Channels& channels, std::size_t step) {
  return channels.factors.empty() ? 1.0F : channels.factors[step];
}

// Takes several rows at a time, so that the ranges are loaded and stored less often than the values.
void column_ranges(const Channels& channels, bool pairs, float* lows, float* highs) {
  constexpr std::size_t kRows = 4;
  const std::size_t count = channels.count;
  std::fill_n(lows, count, 0.0F);
  std::fill_n(highs, count, 0.0F);
  for (std::size_t step = 0; step < channels.depth; step += kRows) {
    // A row past the end is the last one times zero.
    std::array<const float*, kRows> rows{};
    std::array<float, kRows> factors{};
    for (std::size_t i = 0; i < kRows; ++i) {
      rows[i] = channels.values.data() + std::min(step + i, channels.depth - 1) * count;
      factors[i] = step + i < channels.depth ? factor_at(channels, step + i) : 0.0F;
    }
    for (std::size_t channel = 0; channel < count; channel += kLanes) {
      const std::size_t left = count - channel;
      Range range{load_some(kF32, lows + channel, left), load_some(kF32, highs + channel, left)};
      for (std::size_t i = 0; i < kRows; i += 2) {
        include_pair(range, hn::Mul(load_some(kF32, rows[i] + channel, left), all(factors[i])),
                     hn::Mul(load_some(kF32, rows[i + 1] + channel, left), all(factors[i + 1])), pairs);
      }
      store_some(range.low, kF32, lows + channel, left);
      store_some(range.high, kF32, highs + channel, left);
    }
  }
}

void channel_ranges(const Channels& channels, bool pairs, float* lows, float* highs) {
  (channels.are_rows ? row_ranges : column_ranges)(channels, pairs, lows, highs);
}

struct Bounds {
  Range value;
  Range code;  // Plus kRounder.
};

HWY_INLINE void store_codes(Floats values, Floats scales, Floats zeros, const Bounds& bounds, std::uint8_t* to,
                            std::size_t count) {
  const Floats steps = hn::Div(hn::Clamp(values, bounds.value.low, bounds.value.high), scales);
  const Floats codes = hn::Clamp(hn::Add(hn::Add(steps, all(kRounder)), zeros), bounds.code.low, bounds.code.high);
  store_some(hn::TruncateTo(kU8, hn::BitCast(kU32, codes)), kU8, to, count);
}

void encode_int8(const Channels& channels, const float* scales, const float* zeros, const Int8Limits& limits,
                 std::uint8_t* codes) {
  const Bounds bounds{{all(-limits.largest_value), all(limits.largest_value)},
                      {all(kRounder + static_cast<float>(limits.least_code)),
                       all(kRounder + static_cast<float>(limits.greatest_code))}};
  const std::size_t rows = channels.are_rows ? channels.count : channels.depth;
  const std::size_t columns = channels.are_rows ? channels.depth : channels.count;
  const float* factors = channels.factors.empty() ? nullptr : channels.factors.data();
  for (std::size_t row = 0; row < rows; ++row) {
    const float* from = channels.values.data() + row * columns;
    std::uint8_t* to = codes + row * columns;
    if (channels.are_rows) {
      const Floats scale = all(scales[row]);
      const Floats zero = all(zeros[row]);
      for (std::size_t i = 0; i < columns; i += kLanes) {
        Floats values = load_some(kF32, from + i, columns - i);
        if (factors != nullptr) values = hn::Mul(values, load_some(kF32, factors + i, columns - i));
        store_codes(values, scale, zero, bounds, to + i, columns - i);
      }
    } else {
      const Floats factor = all(factor_at(channels, row));
      for (std::size_t i = 0; i < columns; i += kLanes) {
        const std::size_t left = columns - i;
        store_codes(hn::Mul(load_some(kF32, from + i, left), factor), load_some(kF32, scales + i, left),
                    load_some(kF32, zeros + i, left), bounds, to + i, left);
      }
    }
  }
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(channel_ranges);
HWY_EXPORT(encode_int8);

void channel_ranges(const Channels& channels, bool pairs, std::span<float> lows, std::span<float> highs) {
  ONNXQ_DISPATCH(channel_ranges)(channels, pairs, lows.data(), highs.data());
}

void encode_int8(const Channels& channels, std::span<const float> scales, std::span<const float> zeros,
                 const Int8Limits& limits, std::span<std::uint8_t> codes) {
  ONNXQ_DISPATCH(encode_int8)(channels, scales.data(), zeros.data(), limits, codes.data());
}

}  // namespace onnxq::kernels
#endif
