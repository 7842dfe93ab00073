// A block's grid is the multiples of its scale, and its zero point only says where the grid ends. The search therefore
// has one dimension. It tries a few scales around the one that spans the block, each with the zero point that centres
// the grid. For the codes q that one gives, least squares gives the best scale, sum(q x) / sum(q q), and the error that
// remains, sum(x x) - sum(q x)^2 / sum(q q). The winner replaces plain rounding only if it is still better once its
// scale is rounded for storage.
#include "kernels/blocks.h"

#include <limits>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/blocks.cc"
#include <hwy/foreach_target.h>

#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

// The scales that a search tries, as the number of steps that span the block. A symmetric grid spans from zero to the
// extreme, which its longer side faces if the number is positive.
// On Gaussian and on heavy-tailed blocks of 32, trying forty instead lowers the error by under 1%.
using Schedule = std::array<float, 4>;
constexpr Schedule kFourBits{13.5F, 14.375F, 15.25F, 15.875F};
constexpr Schedule kFourBitsSymmetric{7.1F, 7.8F, 8.3F, 8.7F};
constexpr Schedule kTwoBits{3.4F, 4.0F, 4.5F, 5.2F};
constexpr Schedule kTwoBitsSymmetric{2.2F, 2.6F, 3.2F, -2.3F};

struct Grid {
  Floats scale;
  Floats zero;
};

// Includes zero.
struct Range {
  Floats low;
  Floats high;
};

HWY_INLINE float top_code(const BlockCodecat& format) { return static_cast<float>((1 << format.bits) - 1); }
HWY_INLINE float middle_code(const BlockCodecat& format) { return static_cast<float>(1 << (format.bits - 1)); }

HWY_INLINE const Schedule& schedule_of(const BlockCodecat& format) {
  if (format.bits == 4) return format.symmetric ? kFourBitsSymmetric : kFourBits;
  return format.symmetric ? kTwoBitsSymmetric : kTwoBits;
}

HWY_INLINE Range range_of(const Panel& panel) {
  Range range{all(0), all(0)};
  for (std::size_t step = 0; step < panel.depth(); ++step) {
    range = {hn::Min(range.low, panel.at(step)), hn::Max(range.high, panel.at(step))};
  }
  return range;
}

HWY_INLINE Floats extreme_of(const Range& range) {
  return hn::IfThenElse(hn::Gt(range.high, hn::Neg(range.low)), range.high, range.low);
}

// Truncating the result gives the nearest code in [0, top], ties away from zero, and 0 for NaN.
HWY_INLINE Floats before_truncation(Floats code, Floats top) {
  return hn::Add(hn::Min(hn::IfThenElseZero(hn::Gt(code, all(0)), code), top), all(0x1.fffffep-2F));
}

// The grid with a scale that the format can store, and with finite ends.
HWY_INLINE Grid storable(const Grid& grid, const BlockCodecat& format) {
  Floats size = hn::Abs(grid.scale);
  if (format.half_scales) {
    size = nearest_half(size);
  } else {
    const Floats reach = hn::Max(grid.zero, hn::Sub(all(top_code(format)), grid.zero));
    size = hn::IfThenElse(hn::Le(hn::Mul(size, reach), all(kLargest)), size, hn::Div(all(0x1.ffffp127F), reach));
  }
  return {hn::CopySign(size, grid.scale), grid.zero};
}

HWY_INLINE Grid spanning_grid(const Panel& panel, const Range& range, const BlockCodecat& format) {
  if (format.symmetric) {
    // A block of zeros takes the sign of its first.
    const Floats extreme = hn::IfThenElse(hn::Eq(range.low, range.high), panel.at(0), extreme_of(range));
    return storable({hn::Mul(extreme, all(-1 / middle_code(format))), all(middle_code(format))}, format);
  }
  const Floats top = all(top_code(format));
  const Floats width = hn::Abs(hn::Sub(range.high, range.low));
  const Floats scale = hn::IfThenElse(hn::Le(width, all(kLargest)), hn::Div(width, top),
                                      hn::Sub(hn::Div(range.high, top), hn::Div(range.low, top)));
  const Floats zero = hn::IfThenZeroElse(hn::Eq(scale, all(0)), hn::Div(hn::Neg(range.low), scale));
  return storable({scale, hn::Trunc(before_truncation(zero, top))}, format);
}

// The power of two that brings a block near 1, where squares neither overflow nor vanish.
HWY_INLINE Floats unit_of(const Range& range) {
  const Floats size = hn::Clamp(hn::Abs(extreme_of(range)), all(0x1p-126F), all(0x1p126F));
  return from_bits(hn::Sub(all_ints(254 << 23), bits_of(power_below(size))));
}

// Finds the nearest point of a grid, in steps from its zero point.
struct Rounder {
  Floats inverse;  // Of the scale.
  Range steps;

  HWY_INLINE Floats nearest(Floats values) const {
    return hn::Clamp(hn::Round(hn::Mul(values, inverse)), steps.low, steps.high);
  }
};

HWY_INLINE Rounder rounder_of(Floats inverse, Floats zero, const BlockCodecat& format) {
  return {inverse, {hn::Neg(zero), hn::Sub(all(top_code(format)), zero)}};
}

// One scale on trial.
struct Trial {
  Rounder rounder;
  Floats products;
  Floats squares;
};

HWY_INLINE Trial start_trial(float steps, const Range& range, const BlockCodecat& format) {
  const Floats top = all(top_code(format));
  Floats zero = all(middle_code(format));
  const Floats width = format.symmetric ? hn::Neg(extreme_of(range)) : hn::Sub(range.high, range.low);
  const Floats inverse = hn::Mul(reciprocal(width), all(steps));
  if (!format.symmetric) {
    const Floats centred = hn::Mul(hn::Sub(top, hn::Mul(hn::Add(range.low, range.high), inverse)), all(0.5F));
    zero = hn::Trunc(before_truncation(centred, top));
  }
  return {rounder_of(inverse, zero, format), all(0), all(0)};
}

template <bool kWeighted>
HWY_INLINE void add_step(Trial& trial, Floats values, Floats weight) {
  const Floats codes = trial.rounder.nearest(values);
  const Floats weighted = kWeighted ? hn::Mul(codes, weight) : codes;
  trial.products = hn::Add(trial.products, hn::Mul(weighted, values));
  trial.squares = hn::Add(trial.squares, hn::Mul(weighted, codes));
}

// `gain` is the squared error that `best` removes.
HWY_INLINE void keep_better(const Trial& trial, Grid& best, Floats& gain) {
  const Floats scale = hn::Div(trial.products, trial.squares);
  const Floats trial_gain = hn::Mul(scale, trial.products);
  const auto better = hn::Gt(trial_gain, gain);
  gain = hn::IfThenElse(better, trial_gain, gain);
  best = {hn::IfThenElse(better, scale, best.scale),
          hn::IfThenElse(better, hn::Neg(trial.rounder.steps.low), best.zero)};
}

// `plain` unless `other` gives less error.
template <bool kWeighted>
HWY_INLINE Grid better_grid(const Panel& panel, const Grid& plain, const Grid& other, Floats unit,
                            const BlockCodecat& format, const float* importance) {
  const Rounder plain_rounder = rounder_of(reciprocal(plain.scale), plain.zero, format);
  const Rounder other_rounder = rounder_of(reciprocal(other.scale), other.zero, format);
  const Floats plain_scale = hn::Mul(plain.scale, unit);
  const Floats other_scale = hn::Mul(other.scale, unit);
  Floats saving = all(0);
  for (std::size_t step = 0; step < panel.depth(); ++step) {
    const Floats values = panel.at(step);
    const Floats unit_values = hn::Mul(values, unit);
    const Floats plain_error = hn::Sub(unit_values, hn::Mul(plain_rounder.nearest(values), plain_scale));
    const Floats other_error = hn::Sub(unit_values, hn::Mul(other_rounder.nearest(values), other_scale));
    const Floats saved = hn::Mul(hn::Sub(plain_error, other_error), hn::Add(plain_error, other_error));
    saving = hn::Add(saving, kWeighted ? hn::Mul(saved, all(importance[step])) : saved);
  }
  // The inverse of a tiny scale is infinite, and targets disagree on what comes of that.
  const Floats inverses = hn::Add(hn::Abs(plain_rounder.inverse), hn::Abs(other_rounder.inverse));
  const auto better = hn::And(hn::Gt(saving, all(0)), hn::Le(inverses, all(kLargest)));
  return {hn::IfThenElse(better, other.scale, plain.scale), hn::IfThenElse(better, other.zero, plain.zero)};
}

template <bool kWeighted>
HWY_INLINE Grid searched_grid(const Panel& panel, const Range& range, const Grid& plain, const BlockCodecat& format,
                              const float* importance) {
  const Schedule& schedule = schedule_of(format);
  const Floats unit = unit_of(range);
  const Range unit_range{hn::Mul(range.low, unit), hn::Mul(range.high, unit)};
  Grid best{all(0), plain.zero};
  Floats gain = all(0);
  // Two at a time hide the latency of the sums and still fit in sixteen registers.
  for (std::size_t i = 0; i < schedule.size(); i += 2) {
    Trial first = start_trial(schedule[i], unit_range, format);
    Trial second = start_trial(schedule[i + 1], unit_range, format);
    for (std::size_t step = 0; step < panel.depth(); ++step) {
      const Floats values = hn::Mul(panel.at(step), unit);
      const Floats weight = all(kWeighted ? importance[step] : 1.0F);
      add_step<kWeighted>(first, values, weight);
      add_step<kWeighted>(second, values, weight);
    }
    keep_better(first, best, gain);
    keep_better(second, best, gain);
  }
  best = storable({hn::Div(best.scale, unit), best.zero}, format);
  return better_grid<kWeighted>(panel, plain, best, unit, format, importance);
}

HWY_INLINE Ints codes_of(Floats values, Floats inverse, Floats zero, Floats top) {
  return hn::ConvertTo(kI32, before_truncation(hn::Add(hn::Mul(values, inverse), zero), top));
}

// `stride` is the number of words in a channel.
template <int kBits>
HWY_INLINE void store_codes(const Panel& panel, const Grid& grid, std::size_t block_size, std::uint32_t* to,
                            std::size_t stride) {
  constexpr std::size_t kPerByte = 8 / kBits;
  constexpr std::size_t kPerWord = 32 / kBits;
  const Floats top = all((1 << kBits) - 1);
  const Floats inverse = reciprocal(grid.scale);
  const std::size_t depth = panel.depth();
  for (std::size_t first = 0; first < block_size; first += kPerWord) {
    Ints word = all_ints(0);
    if (HWY_LIKELY(first + kPerWord <= depth)) {
#pragma GCC unroll 16
      for (std::size_t i = 1; i <= kPerWord; ++i) {
        word = hn::Or(hn::ShiftLeft<kBits>(word), codes_of(panel.at(first + kPerWord - i), inverse, grid.zero, top));
      }
    } else {
      for (std::size_t step = first + kPerWord; step-- > first;) {
        const Ints filler = step / kPerByte * kPerByte < depth ? hn::ConvertTo(kI32, grid.zero) : all_ints(0);
        word = hn::Or(hn::ShiftLeft<kBits>(word),
                      step < depth ? codes_of(panel.at(step), inverse, grid.zero, top) : filler);
      }
    }
    scatter(word, panel.lanes(), to + first / kPerWord, stride);
  }
}

// Moves each value to the point of the grid that it is to get. `sums` carry the drift from block to block.
HWY_INLINE void round_against_drift(Panel& panel, const Grid& grid, const BlockCodecat& format, const Drift& drift,
                                    std::size_t first_step, float* sums) {
  Floats sum = first_step == 0 ? all(0) : hn::Load(kF32, sums);
  const Floats inverse = reciprocal(grid.scale);
  const Floats top = all(top_code(format));
  for (std::size_t step = 0; step < panel.depth(); ++step) {
    const Floats values = panel.at(step);
    const Floats targets = hn::Add(values, hn::Mul(sum, all(drift.share[first_step + step])));
    const Floats codes = hn::ConvertTo(kF32, codes_of(targets, inverse, grid.zero, top));
    const Floats rounded = hn::Mul(hn::Sub(codes, grid.zero), grid.scale);
    sum = hn::Add(sum, hn::Mul(hn::Sub(values, rounded), all(drift.mean[first_step + step])));
    panel.set(step, rounded);
  }
  hn::Store(sum, kF32, sums);
}

void encode_blocks(const Channels& channels, const BlockCodecat& format, const float* importance,
                   const BlockOutput& out, const Drift& drift) {
  const std::size_t blocks = (channels.depth + format.block_size - 1) / format.block_size;
  const std::size_t words = format.block_size * static_cast<std::size_t>(format.bits) / 32;
  Panel panel;
  HWY_ALIGN std::array<float, kChannelsInBand> drifted{};
  for_each_panel(channels, blocks, [&](std::size_t channel, std::size_t block) HWY_ATTR {
    const std::size_t step = block * format.block_size;
    panel.load(channels, channel, step, format.block_size);
    const Range range = range_of(panel);
    Grid grid = spanning_grid(panel, range, format);
    if (format.search) {
      grid = importance != nullptr ? searched_grid<true>(panel, range, grid, format, importance + step)
                                   : searched_grid<false>(panel, range, grid, format, nullptr);
    }
    if (!drift.mean.empty()) round_against_drift(panel, grid, format, drift, step, &drifted[channel % kChannelsInBand]);
    const std::size_t index = channel * blocks + block;
    scatter(bits_of(grid.scale), panel.lanes(), &out.scales[index], blocks);
    scatter(hn::ConvertTo(kI32, grid.zero), panel.lanes(), &out.zeros[index], blocks);
    if (format.bits == 4) {
      store_codes<4>(panel, grid, format.block_size, &out.codes[index * words], blocks * words);
    } else if (format.bits == 8) {
      store_codes<8>(panel, grid, format.block_size, &out.codes[index * words], blocks * words);
    } else {
      store_codes<2>(panel, grid, format.block_size, &out.codes[index * words], blocks * words);
    }
  });
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(encode_blocks);

void encode_blocks(const Channels& channels, const BlockCodecat& format, std::span<const float> importance,
                   const BlockOutput& out, const Drift& drift) {
  ONNXQ_DISPATCH(encode_blocks)(channels, format, importance.empty() ? nullptr : importance.data(), out, drift);
}

}  // namespace onnxq::kernels
#endif
