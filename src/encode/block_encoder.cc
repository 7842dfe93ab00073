#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <vector>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "encode/factored_hessian.h"
#include "kernels/blocks.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

constexpr int kCodes = 0;
constexpr int kScales = 1;
constexpr int kZeroPoints = 2;
constexpr int kScriptScales = 3;
constexpr int kWideScales = 4;

// Fewer would make the reads of a matrix whose channels are columns too short.
constexpr std::uint64_t kChannelsWithFeedback = 2 * kernels::kStrip;

// Their errors then stay in the cache.
constexpr std::uint64_t kChannelsRefinedAtOnce = 64;

// A channel's errors e cost sum(importance e^2) + sum(mean e)^2. These shares minimise that, if later steps are free.
std::vector<float> drift_shares(const std::vector<float>& mean, const std::vector<float>& importance) {
  std::vector<float> shares(mean.size());
  float freedom = 1;
  for (std::size_t step = mean.size(); step-- > 0;) {
    freedom += mean[step] * mean[step] / importance[step];
    shares[step] = mean[step] / importance[step] / freedom;
  }
  return shares;
}

// Fills `errors` [channels, depth] with the values of those channels, times the factors.
void copy_channels(const kernels::Channels& values, const Interval& channels, std::span<float> errors) {
  if (values.are_rows) {
    std::ranges::copy(values.values.subspan(channels.first * values.depth, errors.size()), errors.begin());
  } else {
    kernels::transpose(values.values.subspan(channels.first), values.depth, channels.size, values.count, errors);
  }
  for (std::size_t first = 0; first < errors.size() && !values.factors.empty(); first += values.depth) {
    const std::span<float> own = errors.subspan(first, values.depth);
    std::ranges::transform(own, values.factors, own.begin(), std::multiplies<>());
  }
}

// Takes from a channel's values what `encoded` holds of them.
template <unsigned kBits>
void subtract_codes(std::span<float> values, std::size_t block_size, const kernels::BlockOutput& encoded,
                    std::size_t channel) {
  constexpr std::size_t kPerWord = 32 / kBits;
  const std::size_t blocks = ceil_div(values.size(), block_size);
  for (std::size_t first = 0; first < values.size(); first += kPerWord) {
    const std::size_t block = channel * blocks + (first >> std::countr_zero(block_size));
    const float scale = encoded.scales[block];
    const int zero = encoded.zeros[block];
    std::uint32_t word = encoded.codes[(channel * blocks * block_size + first) / kPerWord];
    for (float& value : values.subspan(first, std::min(kPerWord, values.size() - first))) {
      value -= static_cast<float>(static_cast<int>(word % (1U << kBits)) - zero) * scale;
      word >>= kBits;
    }
  }
}

struct PreparedFeedback final : Preparation {
  PreparedFeedback(const BlockSpec& spec, Workers& workers) : hessian(spec, workers) {}

  FactoredHessian hessian;
};

class BlockEncoder final : public Encoder {
 public:
  BlockEncoder(const TensorPtr& source, const BlockSpec& spec)
      : Encoder(source, spec.rows),
        spec_(spec),
        shape_(oriented(matrix(), spec.channels)),
        format_{spec.bits, static_cast<std::size_t>(spec.block_size), spec.symmetric,
                spec.rule == BlockSpec::Rule::kSearch, spec.scale_type == ElementType::kHalf} {
    require(spec.bits == 2 || spec.bits == 4 || (spec.bits == 8 && !format_.search),
            "2 or 4 bits, or 8 without a search");
    require(is_float_or_half(spec.scale_type), "scales of float32 or float16");
    require(spec.spare_channels >= 0, "a count of spare channels");
    require_block_size(spec.block_size);
    require_depth(spec.factors, shape_.columns);
    require_depth(spec.importance, shape_.columns);
    require_depth(spec.mean, shape_.columns);
    require(spec.first_refined >= 0 && spec.refined >= 0 && refined().end() <= shape_.rows,
            "refined channels that exist");
    if (spec.mean) {
      require(format_.half_scales && spec.importance && !has_feedback(), "float16 scales and importance for a mean");
      drift_shares_ = drift_shares(*spec.mean, *spec.importance);
    }
    if (!has_feedback()) return;
    require(format_.search && format_.half_scales && spec.importance,
            "a search, float16 scales and importance for feedback");
    require(spec.hessian.triangle->size() == shape_.columns * (shape_.columns + 1) / 2 * sizeof(float),
            "a Hessian of the depth");
  }

  std::uint64_t channels() const {
    return shape_.rows + refined().size + static_cast<std::uint64_t>(spec_.spare_channels);
  }
  std::uint64_t blocks() const { return ceil_div(shape_.columns, format_.block_size); }
  std::uint64_t codes_per_byte() const { return 8 / static_cast<std::uint64_t>(format_.bits); }
  std::uint64_t block_bytes() const { return format_.block_size / codes_per_byte(); }
  std::uint64_t zero_point_bytes() const { return ceil_div(blocks(), codes_per_byte()); }

  // Zero points that share a byte stay in one tile.
  Layout layout() const override {
    if (has_feedback()) {
      return {oriented({kChannelsWithFeedback, shape_.columns}, spec_.channels), spec_.channels == Axis::kRows, true};
    }
    const std::uint64_t depth =
        spec_.mean ? shape_.columns : format_.block_size * (format_.symmetric ? 1 : codes_per_byte());
    return {oriented({1, depth}, spec_.channels), spec_.channels == Axis::kRows};
  }

  bool suits(const Extremes& extremes) const override { return suits_result(extremes, spec_.scale_type); }

  std::unique_ptr<Preparation> prepare(Workers& workers) const override {
    return has_feedback() ? std::make_unique<PreparedFeedback>(spec_, workers) : nullptr;
  }

  void encode(const Tile& tile, const Findings& findings, const Outputs& outputs, Scratch& scratch) const override {
    const auto [channels, depth] = tile.by_channel(spec_.channels);
    const Region region{channels, {depth.first / format_.block_size, ceil_div(depth.size, format_.block_size)}};
    const kernels::BlockOutput out = take_output(region, scratch);
    const kernels::Channels values = tile.channels(spec_.channels, spec_.factors);
    if (const auto* prepared = dynamic_cast<const PreparedFeedback*>(findings.preparation)) {
      const auto work = scratch.take<float>(kernels::feedback_work_size(depth.size, format_.block_size));
      kernels::encode_with_feedback(values, format_, prepared->hessian.feedback(), work, out);
    } else {
      kernels::encode_blocks(values, format_, steps_of(spec_.importance, depth), out,
                             {steps_of(spec_.mean, depth), drift_shares_});
    }
    write(region, out, outputs, scratch);
    write_refinements(values, region, out, outputs, scratch);
    if (channels.first + channels.size == shape_.rows) write_spare_channels(region.columns, out, outputs, scratch);
  }

 private:
  bool has_feedback() const { return spec_.hessian.triangle != nullptr; }
  std::uint64_t block_words() const { return block_bytes() / sizeof(std::uint32_t); }

  kernels::BlockOutput take_output(const Region& region, Scratch& scratch) const {
    return {scratch.take<std::uint32_t>(region.size() * block_words()), scratch.take<float>(region.size()),
            scratch.take<std::uint8_t>(region.size())};
  }

  Interval refined() const {
    return {static_cast<std::uint64_t>(spec_.first_refined), static_cast<std::uint64_t>(spec_.refined)};
  }

  void write_refinements(const kernels::Channels& values, const Region& region, const kernels::BlockOutput& encoded,
                         const Outputs& outputs, Scratch& scratch) const {
    const std::uint64_t end = std::min(region.rows.end(), refined().end());
    for (std::uint64_t first = std::max(region.rows.first, refined().first); first < end;
         first += kChannelsRefinedAtOnce) {
      const Scratch::Scope scope(scratch);
      const std::uint64_t count = std::min(kChannelsRefinedAtOnce, end - first);
      const auto errors = scratch.take<float>(count * values.depth);
      copy_channels(values, {first - region.rows.first, count}, errors);
      const auto subtract = std::array{subtract_codes<2>, subtract_codes<4>, subtract_codes<8>}.at(format_.bits / 4);
      for (std::uint64_t channel = 0; channel < count; ++channel) {
        subtract(errors.subspan(channel * values.depth, values.depth), format_.block_size, encoded,
                 first - region.rows.first + channel);
      }
      const Region again{{shape_.rows + first - refined().first, count}, region.columns};
      const kernels::BlockOutput out = take_output(again, scratch);
      kernels::BlockCodecat plain = format_;
      plain.search = false;
      kernels::encode_blocks({errors, count, values.depth, true}, plain, {}, out);
      write(again, out, outputs, scratch);
    }
  }

  // `room` is that of at least one channel, and is overwritten.
  void write_spare_channels(const Interval& columns, const kernels::BlockOutput& room, const Outputs& outputs,
                            Scratch& scratch) const {
    const kernels::BlockOutput zeros{room.codes.first(columns.size * block_words()), room.scales.first(columns.size),
                                     room.zeros.first(columns.size)};
    std::ranges::fill(zeros.codes, 0);
    std::ranges::fill(zeros.scales, 0);
    std::ranges::fill(zeros.zeros, 0);
    for (std::uint64_t channel = shape_.rows + refined().size; channel < channels(); ++channel) {
      write({{channel, 1}, columns}, zeros, outputs, scratch);
    }
  }

  void write(const Region& region, const kernels::BlockOutput& out, const Outputs& outputs, Scratch& scratch) const {
    const Scratch::Scope scope(scratch);
    const std::uint64_t words = block_words();
    outputs.write(kCodes, blocks() * words, {region.rows, {region.columns.first * words, region.columns.size * words}},
                  out.codes);
    outputs.write_floats(kScales, blocks(), region, out.scales, spec_.scale_type, scratch);
    outputs.write_floats(kWideScales, blocks(), region, out.scales, ElementType::kFloat, scratch);
    outputs.write_floats(kScriptScales, blocks(), region, out.scales, ElementType::kHalf, scratch, kScriptHalf);
    if (outputs.wants(kZeroPoints)) write_zero_points(region, out.zeros, outputs, scratch);
  }

  // The spare bits of a channel's last byte hold the middle code.
  void write_zero_points(const Region& region, std::span<const std::uint8_t> zeros, const Outputs& outputs,
                         Scratch& scratch) const {
    const std::uint64_t per_byte = codes_per_byte();
    const std::uint64_t width = region.columns.size;
    const Region bytes{region.rows, {region.columns.first / per_byte, ceil_div(width, per_byte)}};
    const auto packed = scratch.take<std::uint8_t>(bytes.size());
    const auto bits = static_cast<unsigned>(format_.bits);
    auto next = packed.begin();
    for (std::uint64_t channel = 0; channel < region.rows.size; ++channel) {
      for (std::uint64_t first = 0; first < width; first += per_byte) {
        unsigned byte = 0;
        for (std::uint64_t block = first + per_byte; block-- > first;) {
          byte = byte << bits | (block < width ? zeros[channel * width + block] : 1U << (bits - 1));
        }
        *next++ = static_cast<std::uint8_t>(byte);
      }
    }
    outputs.write(kZeroPoints, zero_point_bytes(), bytes, packed);
  }

  BlockSpec spec_;
  Shape shape_;  // [channels, depth]
  kernels::BlockCodecat format_;
  std::vector<float> drift_shares_;
};

BlockTensors make_tensors(const TensorPtr& source, const BlockSpec& spec) {
  const auto encoder = std::make_shared<BlockEncoder>(source, spec);
  const std::uint64_t channels = encoder->channels();
  return {lazy_tensor(encoder, kCodes, ElementType::kUint8, {channels, encoder->blocks(), encoder->block_bytes()}),
          lazy_tensor(encoder, kScales, spec.scale_type, {channels * encoder->blocks()}),
          spec.symmetric
              ? nullptr
              : lazy_tensor(encoder, kZeroPoints, ElementType::kUint8, {channels * encoder->zero_point_bytes()}),
          lazy_tensor(encoder, kWideScales, ElementType::kFloat, {channels * encoder->blocks()})};
}

}  // namespace

BlockTensors Encoders::blocks(const TensorPtr& source, const BlockSpec& spec) {
  BlockSpec key = spec;
  key.factors = cache_->shared(*source, spec.factors);
  key.importance = cache_->shared(*source, spec.importance);
  key.mean = cache_->shared(*source, spec.mean);
  return cache_->get(*source, key, [&] { return make_tensors(source, key); });
}

TensorPtr script_half_scales(const Tensor& scales) {
  const bool from_blocks = dynamic_cast<const BlockEncoder*>(scales.encoder.get()) != nullptr;
  if (!from_blocks || scales.part != kScales || scales.type != ElementType::kFloat) return nullptr;
  auto halves = std::make_shared<Tensor>(scales);
  halves->type = ElementType::kHalf;
  halves->part = kScriptScales;
  return halves;
}

}  // namespace onnxq
