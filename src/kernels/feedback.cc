// Each lane is a channel. Earlier blocks reach a block through one matrix product. Within it, each of many grids is
// tried with the feedback running, and the one that leaves the least loss is kept: that loss is the true one, and
// choosing among many also finds grids on which the values happen to fall well.
#include "kernels/feedback.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/feedback.cc"
#include <hwy/foreach_target.h>

#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

// Sums of this many vectors run side by side, to hide the latency of addition.
constexpr std::size_t kChains = 4;
// A trial costs in proportion to the block's size, and luck helps a large block less.
constexpr std::size_t kTrialSteps = 1024;
constexpr std::size_t kFewestTrials = 8;

using Bundle = std::array<Floats, kChains>;
using Strip = Rows<float>;

template <typename Visit>
HWY_INLINE void for_each_chain(const Visit& visit) {
#pragma GCC unroll 4
  for (std::size_t chain = 0; chain < kChains; ++chain) visit(chain, chain * kLanes);
}

// How many steps of a grid may span a block; for a symmetric grid, the stretch from zero to the extreme.
struct Spans {
  float fewest;
  float most;
};

constexpr Spans spans_of(const BlockCodecat& format) {
  if (format.bits == 4) return format.symmetric ? Spans{6.5F, 9.5F} : Spans{13.0F, 17.0F};
  return format.symmetric ? Spans{1.6F, 3.4F} : Spans{2.6F, 5.4F};
}

// One block of kChains vectors of channels.
struct Block {
  std::size_t size;
  Rows<const float> coefficients;  // Among its own turns.
  const float* pivots;
  Strip values;
  Strip targets;  // The values, plus the feedback of earlier blocks.
  Strip errors;
  Strip levels;  // Codes less the zero point.
};

struct Grids {
  Bundle scales;
  Bundle zeros;
};

struct Extent {
  Bundle lows;
  Bundle highs;
};

HWY_INLINE Bundle target_at(const Block& block, std::size_t turn) {
  Bundle sums;
  for_each_chain([&](std::size_t i, std::size_t lane)
                     HWY_ATTR { sums[i] = hn::LoadU(kF32, block.targets[turn] + lane); });
  for (std::size_t earlier = 0; earlier < turn; ++earlier) {
    const Floats coefficient = all(block.coefficients[turn][earlier]);
    for_each_chain([&](std::size_t i, std::size_t lane) HWY_ATTR {
      sums[i] = hn::Add(sums[i], hn::Mul(coefficient, hn::LoadU(kF32, block.errors[earlier] + lane)));
    });
  }
  return sums;
}

// Of the values that would be best if they needed no rounding, and of zero.
HWY_INLINE Extent ideal_extent(const Block& block) {
  Extent extent;
  extent.lows.fill(all(0));
  extent.highs.fill(all(0));
  for (std::size_t turn = 0; turn < block.size; ++turn) {
    const Bundle ideal = target_at(block, turn);
    for_each_chain([&](std::size_t i, std::size_t lane) HWY_ATTR {
      extent.lows[i] = hn::Min(extent.lows[i], ideal[i]);
      extent.highs[i] = hn::Max(extent.highs[i], ideal[i]);
      hn::StoreU(hn::Sub(hn::LoadU(kF32, block.values[turn] + lane), ideal[i]), kF32, block.errors[turn] + lane);
    });
  }
  return extent;
}

// Gives `low` for NaN on every target.
HWY_INLINE Floats within(Floats values, Floats low, Floats high) {
  return hn::Min(hn::IfThenElse(hn::Gt(values, low), values, low), high);
}

HWY_INLINE Grids trial_grids(const Extent& extent, float steps, bool leans_up, const BlockCodecat& format) {
  const Floats top = all(static_cast<float>((1 << format.bits) - 1));
  Grids grids;
  for_each_chain([&](std::size_t i, std::size_t /*lane*/) HWY_ATTR {
    const Floats low = extent.lows[i];
    const Floats high = extent.highs[i];
    if (format.symmetric) {
      const Floats size = nearest_half(hn::Div(hn::Max(high, hn::Neg(low)), all(steps)));
      grids.scales[i] = hn::IfThenElse(hn::Gt(high, hn::Neg(low)), hn::Neg(size), size);
      grids.zeros[i] = all(static_cast<float>(1 << (format.bits - 1)));
      return;
    }
    grids.scales[i] = nearest_half(hn::Div(hn::Sub(high, low), all(steps)));
    const Floats centred = hn::Mul(hn::Sub(top, hn::Mul(hn::Add(low, high), reciprocal(grids.scales[i]))), all(0.5F));
    grids.zeros[i] = hn::Round(within(hn::Add(centred, all(leans_up ? 0.2F : -0.2F)), all(0), top));
  });
  return grids;
}

// Fills the block's levels and errors, and returns the loss.
HWY_NOINLINE Bundle round_block(const Block& block, const Grids& grids, const BlockCodecat& format) {
  const Floats top = all(static_cast<float>((1 << format.bits) - 1));
  Bundle inverses;
  Bundle losses;
  for_each_chain([&](std::size_t i, std::size_t /*lane*/) HWY_ATTR {
    inverses[i] = reciprocal(grids.scales[i]);
    losses[i] = all(0);
  });
  for (std::size_t turn = 0; turn < block.size; ++turn) {
    const Bundle targets = target_at(block, turn);
    for_each_chain([&](std::size_t i, std::size_t lane) HWY_ATTR {
      const Floats zero = grids.zeros[i];
      const Floats level = hn::Round(within(hn::Mul(targets[i], inverses[i]), hn::Neg(zero), hn::Sub(top, zero)));
      const Floats rounded = hn::Mul(level, grids.scales[i]);
      const Floats miss = hn::Sub(targets[i], rounded);
      losses[i] = hn::Add(losses[i], hn::Mul(hn::Mul(miss, miss), all(block.pivots[turn])));
      hn::StoreU(hn::Sub(hn::LoadU(kF32, block.values[turn] + lane), rounded), kF32, block.errors[turn] + lane);
      hn::StoreU(level, kF32, block.levels[turn] + lane);
    });
  }
  return losses;
}

HWY_INLINE Grids best_grids(const Block& block, const BlockCodecat& format) {
  const Extent extent = ideal_extent(block);
  const Spans spans = spans_of(format);
  const std::size_t trials = std::max(kFewestTrials, kTrialSteps / format.block_size);
  Grids best = trial_grids(extent, spans.fewest, false, format);
  Bundle least = round_block(block, best, format);
  for (std::size_t trial = 1; trial < trials; ++trial) {
    const float steps =
        spans.fewest + (spans.most - spans.fewest) * static_cast<float>(trial) / static_cast<float>(trials - 1);
    const Grids grids = trial_grids(extent, steps, trial % 2 == 1, format);
    const Bundle losses = round_block(block, grids, format);
    for_each_chain([&](std::size_t i, std::size_t /*lane*/) HWY_ATTR {
      const auto better = hn::Lt(losses[i], least[i]);
      least[i] = hn::IfThenElse(better, losses[i], least[i]);
      best.scales[i] = hn::IfThenElse(better, grids.scales[i], best.scales[i]);
      best.zeros[i] = hn::IfThenElse(better, grids.zeros[i], best.zeros[i]);
    });
  }
  return best;
}

// Encodes up to kStrip channels.
class StripEncoder {
 public:
  StripEncoder(const Channels& channels, const BlockCodecat& format, const Feedback& feedback, float* work,
               const BlockOutput& out)
      : channels_(channels),
        format_(format),
        feedback_(feedback),
        out_(out),
        errors_{work, kStrip},
        values_{errors_[channels.depth], kStrip},
        targets_{values_[format.block_size], kStrip},
        levels_{targets_[format.block_size], kStrip},
        codes_{levels_[format.block_size], kStrip} {}

  void encode(std::size_t first_channel) {
    first_channel_ = first_channel;
    width_ = std::min(kStrip, channels_.count - first_channel);
    for (std::size_t turn = 0; turn < channels_.depth;) {
      const std::size_t block = feedback_.order[turn] / format_.block_size;
      const std::size_t size = std::min(format_.block_size, channels_.depth - block * format_.block_size);
      load(block, turn, size);
      kernels::add_product(targets_, {feedback_.coefficients[turn], feedback_.coefficients.stride},
                           {errors_.first, kStrip}, size, turn);
      for (std::size_t column = 0; column < kStrip; column += kChains * kLanes) settle(block, turn, size, column);
      turn += size;
    }
  }

 private:
  void load(std::size_t block, std::size_t first_turn, std::size_t size) {
    for (std::size_t column = 0; column < kStrip; column += kLanes) {
      if (column < width_) panel_.load(channels_, first_channel_ + column, block * format_.block_size, size);
      for (std::size_t turn = 0; turn < size; ++turn) {
        const Floats values =
            column < width_ ? panel_.at(feedback_.order[first_turn + turn] % format_.block_size) : all(0);
        hn::StoreU(values, kF32, values_[turn] + column);
        hn::StoreU(values, kF32, targets_[turn] + column);
      }
    }
  }

  void settle(std::size_t index, std::size_t first_turn, std::size_t size, std::size_t column) {
    const Block block{size,
                      {feedback_.coefficients[first_turn] + first_turn, feedback_.coefficients.stride},
                      &feedback_.pivots[first_turn],
                      {values_.first + column, kStrip},
                      {targets_.first + column, kStrip},
                      {errors_[first_turn] + column, kStrip},
                      {levels_.first + column, kStrip}};
    const Grids grids = best_grids(block, format_);
    round_block(block, grids, format_);
    for (std::size_t chain = 0; chain < kChains && column + chain * kLanes < width_; ++chain) {
      store(index, first_turn, size, column + chain * kLanes, grids.scales[chain], grids.zeros[chain]);
    }
  }

  void store(std::size_t block, std::size_t first_turn, std::size_t size, std::size_t column, Floats scale,
             Floats zero) {
    const auto bits = static_cast<std::size_t>(format_.bits);
    const std::size_t per_byte = 8 / bits;
    for (std::size_t step = size; step < format_.block_size; ++step) {
      hn::StoreU(step / per_byte * per_byte < size ? zero : all(0), kF32, codes_[step]);
    }
    for (std::size_t turn = 0; turn < size; ++turn) {
      hn::StoreU(hn::Add(hn::LoadU(kF32, levels_[turn] + column), zero), kF32,
                 codes_[feedback_.order[first_turn + turn] % format_.block_size]);
    }

    const std::size_t blocks = (channels_.depth + format_.block_size - 1) / format_.block_size;
    const std::size_t index = (first_channel_ + column) * blocks + block;
    const std::size_t lanes = std::min(kLanes, width_ - column);
    const std::size_t per_word = 32 / bits;
    const std::size_t words = format_.block_size / per_word;
    scatter(bits_of(scale), lanes, &out_.scales[index], blocks);
    scatter(hn::ConvertTo(kI32, zero), lanes, &out_.zeros[index], blocks);
    for (std::size_t word = 0; word < words; ++word) {
      Ints packed = all_ints(0);
      for (std::size_t step = (word + 1) * per_word; step-- > word * per_word;) {
        packed = hn::Or(hn::ShiftLeftSame(packed, format_.bits), hn::ConvertTo(kI32, hn::LoadU(kF32, codes_[step])));
      }
      scatter(packed, lanes, &out_.codes[index * words + word], blocks * words);
    }
  }

  Panel panel_;
  const Channels& channels_;
  const BlockCodecat& format_;
  const Feedback& feedback_;
  const BlockOutput& out_;
  Strip errors_;  // Of every turn so far. The others hold one block.
  Strip values_;
  Strip targets_;
  Strip levels_;
  Strip codes_;  // Of one vector, by step.
  std::size_t first_channel_ = 0;
  std::size_t width_ = 0;
};

void encode_with_feedback(const Channels& channels, const BlockCodecat& format, const Feedback& feedback, float* work,
                          const BlockOutput& out) {
  StripEncoder encoder(channels, format, feedback, work, out);
  for (std::size_t channel = 0; channel < channels.count; channel += kStrip) encoder.encode(channel);
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(encode_with_feedback);

void encode_with_feedback(const Channels& channels, const BlockCodecat& format, const Feedback& feedback,
                          std::span<float> work, const BlockOutput& out) {
  ONNXQ_DISPATCH(encode_with_feedback)(channels, format, feedback, work.data(), out);
}

}  // namespace onnxq::kernels
#endif
