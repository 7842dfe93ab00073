#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "kernels/elements.h"
#include "kernels/int8.h"

namespace onnxq {
namespace {

using Rule = Int8Spec::Rule;

constexpr int kCodes = 0;
constexpr int kScales = 1;
constexpr int kZeroPoints = 2;

constexpr float kLargestFloat = std::numeric_limits<float>::max();
constexpr double kLeastScale = std::numeric_limits<float>::min();
// Half a step beyond this is still finite.
constexpr float kLargestValue = 3.36e38F;
// Tiles keep the channels of one scale together if they are no more than this.
constexpr std::uint64_t kLargestGranule = 1024;
// Even, for the pairs, and enough that the numbers kept for each channel stay small beside its values.
constexpr std::uint64_t kDepthGranule = 4;

struct Grid {
  float scale = 1;
  float zero = 0;
};

Grid onnxruntime_grid(float low, float high, bool is_signed, bool reduce_range) {
  if (is_signed) {
    high = std::max(-low, high);
    low = -high;
  }
  const double steps = is_signed ? (reduce_range ? 128 : 254) : (reduce_range ? 127 : 255);
  // Where the width overflows, onnxruntime's scale is infinite and its model gives NaN. That is not worth matching.
  const float width = high - low;
  const double scale = (std::isinf(width) ? static_cast<double>(high) - low : width) / steps;
  if (!std::isfinite(scale) || scale < kLeastScale) return {};
  return {static_cast<float>(scale), is_signed ? 0 : static_cast<float>(std::nearbyint(-low / scale))};
}

// With pairs, the range includes their sums. A pair then comes to at most 127 steps, and rounding adds at most one.
Grid symmetric_grid(float low, float high, const Int8Spec& spec) {
  const double reach = std::min<double>(std::max(-low, high), 2.0 * kLargestFloat);
  const float zero = spec.rule == Rule::kCentred ? 128 : 0;
  if (reach == 0 || std::isnan(reach)) return {1, zero};
  return {static_cast<float>(std::max(reach / (spec.reduce_range ? 64 : 127), kLeastScale)), zero};
}

class Int8Encoder final : public Encoder {
 public:
  Int8Encoder(const TensorPtr& source, const Int8Spec& spec)
      : Encoder(source, spec.rows),
        spec_(spec),
        shape_(oriented(matrix(), spec.channels)),
        group_(spec.channels_per_scale == 0 ? shape_.rows : static_cast<std::uint64_t>(spec.channels_per_scale)) {
    require(shape_.rows % group_ == 0, "scales that divide the channels");
    require(spec.transposed_batch >= 0 && spec.rows % std::max<std::int64_t>(spec.transposed_batch, 1) == 0,
            "batches that divide the rows");
    require_depth(spec.factors, shape_.columns);
    require(!spec.given_scales || (group_ == 1 && spec.given_scales->size() == groups()),
            "a given scale for each channel");
  }

  std::uint64_t groups() const { return shape_.rows / group_; }

  Layout layout() const override {
    const std::uint64_t channels = groups() > 1 && group_ <= kLargestGranule ? group_ : 1;
    return {oriented({channels, kDepthGranule}, spec_.channels), spec_.transposed_batch != spec_.rows};
  }

  bool suits(const Extremes& extremes) const override {
    return suits_result(extremes, ElementType::kFloat) &&
           (spec_.largest == 0 || extremes.largest_finite <= spec_.largest);
  }

  std::uint64_t surveyed_ranges(const Shape& tile) const override {
    const auto [channels, depth] = oriented(tile, spec_.channels);
    return spec_.given_scales || (depth == shape_.columns && channels % group_ == 0) ? 0 : groups();
  }

  void survey(const Tile& tile, Survey& survey, Scratch& scratch) const override {
    const auto [lows, highs] = group_ranges(tile, scratch);
    const std::uint64_t first = tile.by_channel(spec_.channels).rows.first / group_;
    const std::scoped_lock lock(survey.mutex);
    for (std::size_t i = 0; i < lows.size(); ++i) {
      survey.lows[first + i] = std::min(survey.lows[first + i], lows[i]);
      survey.highs[first + i] = std::max(survey.highs[first + i], highs[i]);
    }
  }

  void conclude(Survey& survey) const override { ranges_to_grids(survey.lows, survey.highs); }

  void encode(const Tile& tile, const Findings& findings, const Outputs& outputs, Scratch& scratch) const override {
    const Survey* survey = findings.survey;
    const auto [channels, depth] = tile.by_channel(spec_.channels);
    const Interval groups = groups_of(channels);
    Grids grids;
    if (spec_.given_scales) {
      const auto zeros = scratch.take<float>(groups.size);
      std::ranges::fill(zeros, spec_.rule == Rule::kCentred ? 128 : 0);
      grids = {std::span(*spec_.given_scales).subspan(groups.first, groups.size), zeros};
    } else if (survey != nullptr) {
      grids = {std::span(survey->lows).subspan(groups.first, groups.size),
               std::span(survey->highs).subspan(groups.first, groups.size)};
    } else {
      const auto [lows, highs] = group_ranges(tile, scratch);
      ranges_to_grids(lows, highs);
      grids = {lows, highs};
    }
    // A scale is written by the tile that holds its first value.
    if (depth.first == 0) {
      const std::size_t skipped = channels.first % group_ == 0 ? 0 : 1;
      write_grids(groups.first + skipped, grids.from(skipped), outputs, scratch);
    }
    if (!outputs.wants(kCodes)) return;
    if (group_ > 1) grids = {by_channel(grids.scales, channels, scratch), by_channel(grids.zeros, channels, scratch)};
    const auto codes = scratch.take<std::uint8_t>(tile.values.size());
    kernels::encode_int8(tile.channels(spec_.channels, spec_.factors), grids.scales, grids.zeros, limits(), codes);
    if (spec_.transposed_batch == 0) {
      outputs.write(kCodes, tile.matrix.columns, tile.region, codes);
    } else {
      write_transposed(tile, codes, outputs, scratch);
    }
  }

 private:
  struct Ranges {
    std::span<float> lows;
    std::span<float> highs;
  };

  struct Grids {
    std::span<const float> scales;
    std::span<const float> zeros;

    Grids from(std::size_t first) const { return {scales.subspan(first), zeros.subspan(first)}; }
  };

  bool follows_onnxruntime() const {
    return spec_.rule == Rule::kOnnxRuntimeSigned || spec_.rule == Rule::kOnnxRuntimeUnsigned;
  }

  kernels::Int8Limits limits() const {
    if (spec_.rule == Rule::kOnnxRuntimeSigned) return {kLargestFloat, -128, 127};
    if (spec_.rule == Rule::kOnnxRuntimeUnsigned) return {kLargestFloat, 0, 255};
    const int reach = spec_.reduce_range ? 64 : 127;
    const int zero = spec_.rule == Rule::kCentred ? 128 : 0;
    return {kLargestValue, zero - reach, zero + reach};
  }

  Interval groups_of(const Interval& channels) const {
    const std::uint64_t first = channels.first / group_;
    return {first, ceil_div(channels.end(), group_) - first};
  }

  // Of the tile's share of each group that it touches.
  Ranges group_ranges(const Tile& tile, Scratch& scratch) const {
    const Interval channels = tile.by_channel(spec_.channels).rows;
    const Ranges ranges{scratch.take<float>(channels.size), scratch.take<float>(channels.size)};
    // Two codes of a reduced range cannot exceed the bound.
    const bool pairs = spec_.rule == Rule::kSignedPairs && !spec_.reduce_range;
    kernels::channel_ranges(tile.channels(spec_.channels, spec_.factors), pairs, ranges.lows, ranges.highs);
    if (group_ == 1) return ranges;
    const Interval groups = groups_of(channels);
    for (std::size_t i = 0, begin = 0; i < groups.size; ++i) {
      const std::size_t end = std::min((groups.first + i + 1) * group_, channels.end()) - channels.first;
      ranges.lows[i] = std::ranges::min(ranges.lows.subspan(begin, end - begin));
      ranges.highs[i] = std::ranges::max(ranges.highs.subspan(begin, end - begin));
      begin = end;
    }
    return {ranges.lows.first(groups.size), ranges.highs.first(groups.size)};
  }

  // Lows become scales, and highs zero points.
  void ranges_to_grids(std::span<float> lows, std::span<float> highs) const {
    const bool is_signed = spec_.rule == Rule::kOnnxRuntimeSigned;
    for (std::size_t i = 0; i < lows.size(); ++i) {
      const Grid grid = follows_onnxruntime() ? onnxruntime_grid(lows[i], highs[i], is_signed, spec_.reduce_range)
                                              : symmetric_grid(lows[i], highs[i], spec_);
      lows[i] = grid.scale;
      highs[i] = grid.zero;
    }
  }

  std::span<const float> by_channel(std::span<const float> by_group, const Interval& channels, Scratch& scratch) const {
    const auto result = scratch.take<float>(channels.size);
    for (std::size_t i = 0; i < channels.size; ++i) result[i] = by_group[(channels.first % group_ + i) / group_];
    return result;
  }

  static void write_grids(std::uint64_t first, const Grids& grids, const Outputs& outputs, Scratch& scratch) {
    outputs.write(kScales, first, grids.scales);
    if (!outputs.wants(kZeroPoints)) return;
    const auto zeros = scratch.take<std::uint8_t>(grids.zeros.size());
    std::ranges::transform(grids.zeros, zeros.begin(),
                           [](float zero) { return static_cast<std::uint8_t>(std::clamp(zero, 0.0F, 255.0F)); });
    outputs.write(kZeroPoints, first, zeros);
  }

  void write_transposed(const Tile& tile, std::span<const std::uint8_t> codes, const Outputs& outputs,
                        Scratch& scratch) const {
    const auto batch = static_cast<std::uint64_t>(spec_.transposed_batch);
    const auto [rows, columns] = tile.region;
    const auto buffer = scratch.take<std::uint8_t>(codes.size());
    for (std::uint64_t row = rows.first; row < rows.end();) {
      const Region stored{{row / batch * tile.matrix.columns + columns.first, columns.size},
                          {row % batch, std::min(batch - row % batch, rows.end() - row)}};
      const auto flipped = buffer.first(stored.size());
      kernels::transpose_bytes(codes.subspan((row - rows.first) * columns.size, stored.size()), stored.columns.size,
                               flipped);
      outputs.write(kCodes, batch, stored, flipped);
      row += stored.columns.size;
    }
  }

  Int8Spec spec_;
  Shape shape_;          // [channels, depth]
  std::uint64_t group_;  // The channels that share a scale.
};

// One byte over and over, for more zero points than are worth holding.
class RepeatedByte final : public Bytes {
 public:
  RepeatedByte(std::byte value, std::uint64_t size) : value_(value), size_(size) {}
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t /*offset*/, std::span<std::byte> out) const override { std::ranges::fill(out, value_); }

 private:
  std::byte value_;
  std::uint64_t size_;
};

TensorPtr fixed_zero_points(ElementType type, std::uint64_t count) {
  constexpr std::uint64_t kMostHeld = std::uint64_t{1} << 16;
  const std::byte zero = type == ElementType::kUint8 ? std::byte{128} : std::byte{0};
  auto tensor = std::make_shared<Tensor>();
  tensor->type = type;
  tensor->dims = {static_cast<std::int64_t>(count)};
  tensor->bytes = count <= kMostHeld ? memory_bytes(std::string(count, static_cast<char>(zero)))
                                     : std::make_shared<RepeatedByte>(zero, count);
  return tensor;
}

Int8Tensors make_tensors(const TensorPtr& source, const Int8Spec& spec) {
  const auto encoder = std::make_shared<Int8Encoder>(source, spec);
  const auto [rows, columns] = encoder->matrix();
  const auto batch = static_cast<std::uint64_t>(spec.transposed_batch);
  const bool has_own_zeros = spec.rule == Rule::kOnnxRuntimeUnsigned;
  const ElementType type = has_own_zeros || spec.rule == Rule::kCentred ? ElementType::kUint8 : ElementType::kInt8;
  return {batch == 0 ? lazy_tensor(encoder, kCodes, type, {rows, columns})
                     : lazy_tensor(encoder, kCodes, type, {rows / batch, columns, batch}),
          lazy_tensor(encoder, kScales, ElementType::kFloat, {encoder->groups()}),
          has_own_zeros ? lazy_tensor(encoder, kZeroPoints, type, {encoder->groups()})
                        : fixed_zero_points(type, encoder->groups())};
}

}  // namespace

Int8Tensors Encoders::int8(const TensorPtr& source, const Int8Spec& spec) {
  Int8Spec key = spec;
  key.factors = cache_->shared(*source, spec.factors);
  key.given_scales = cache_->shared(*source, spec.given_scales);
  return cache_->get(*source, key, [&] { return make_tensors(source, key); });
}

}  // namespace onnxq
