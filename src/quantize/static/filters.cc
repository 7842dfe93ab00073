// Neighbouring positions of a feature map hold nearly the same value, so the rounding errors of neighbouring taps add
// up unless they are made to cancel. Suppose that positions d steps apart along an axis have the correlation r^d. The
// inverse of that Hessian has a factor with one band, so error feedback as in GPTQ comes down to this: r times a tap's
// error goes to the tap on its right and to the one below, and -r^2 times it to the one that is both.
#include "quantize/static/filters.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "encode/stored_values.h"

namespace onnxq {
namespace {

// Anything from 0.7 to 0.95 does about as well, on ResNets and on MobileNetV2.
constexpr float kCorrelation = 0.85F;
// Taps that are further apart are taken to see unrelated values.
constexpr std::int64_t kWidestDilation = 32;
constexpr float kLargestPair = 128;
constexpr int kCentre = 128;
// Float32 has no fractions near this, so adding it rounds a small number as nearbyint() does, without a call.
constexpr float kWhole = 3 << 22;

// Unlike std::clamp(), it takes NaN to a bound.
float bounded(float value, float low, float high) { return std::min(high, std::max(low, value)); }

// Of a matrix with rows of `columns`.
void transpose(std::span<float> values, std::size_t columns) {
  const std::size_t rows = values.size() / columns;
  if (rows == 1 || columns == 1) return;
  const std::vector<float> source(values.begin(), values.end());
  for (std::size_t column = 0; column < columns; ++column) {
    for (std::size_t row = 0; row < rows; ++row) values[column * rows + row] = source[row * columns + column];
  }
}

// Of neighbouring taps along an axis that is counted from the end.
float correlation(const Node& conv, std::size_t from_end) {
  const Attribute* dilations = conv.attribute("dilations");
  if (dilations == nullptr || dilations->ints.size() < from_end) return kCorrelation;
  const std::int64_t dilation = dilations->ints[dilations->ints.size() - from_end];
  if (dilation < 1 || dilation > kWidestDilation) return 0;
  float result = 1;
  for (std::int64_t step = 0; step < dilation; ++step) result *= kCorrelation;
  return result;
}

class FilterCodes final : public Bytes {
 public:
  FilterCodes(Filters filters, std::vector<float> scales, const Filters::Limits& limits, int zero)
      : filters_(std::move(filters)), scales_(std::move(scales)), limits_(limits), zero_(zero) {}

  std::uint64_t size() const override { return filters_.count() * filters_.size(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::vector<float> values(filters_.size());
    while (!out.empty()) {
      const std::size_t filter = offset / values.size();
      filters_.read(filter, values);
      filters_.round(values, scales_[filter], limits_);
      transpose(values, filters_.inputs());
      const std::span<const float> rest = std::span(values).subspan(offset % values.size());
      const std::size_t taken = std::min(out.size(), rest.size());
      std::ranges::transform(rest.first(taken), out.begin(),
                             [&](float code) { return static_cast<std::byte>(static_cast<int>(code) + zero_); });
      offset += taken;
      out = out.subspan(taken);
    }
  }

 private:
  Filters filters_;
  std::vector<float> scales_;
  Filters::Limits limits_;
  int zero_;
};

}  // namespace

Filters::Filters(const IntegerNode& conv, std::vector<float> input_factors)
    : weight_(conv.weight),
      groups_(static_cast<std::size_t>(conv.node->int_or("group", 1))),
      taps_(static_cast<std::size_t>(weight_->elements()) / count() / inputs()),
      input_factors_(std::move(input_factors)),
      across_(correlation(*conv.node, 1)),
      down_(correlation(*conv.node, 2)) {
  // A sequence may be sound, whose samples need not be alike.
  if (weight_->rank() < 4) return;
  width_ = static_cast<std::size_t>(weight_->dims.back());
  height_ = static_cast<std::size_t>(weight_->dims[weight_->dims.size() - 2]);
}

void Filters::read(std::size_t filter, std::span<float> values) const {
  read_floats(*weight_, static_cast<std::int64_t>(filter * size()), values);
  transpose(values, taps_);
  if (input_factors_.empty()) return;
  const std::span<const float> factors = std::span(input_factors_).subspan(first_input(filter), inputs());
  for (std::size_t first = 0; first < values.size(); first += factors.size())
    std::ranges::transform(values.subspan(first, factors.size()), factors, &values[first], std::divides<>());
}

void Filters::round(std::span<float> values, float scale, const Limits& limits) const {
  for (float& value : values) value /= scale;
  const std::size_t channels = inputs();
  const auto of_tap = [&](std::size_t tap) { return values.subspan(tap * channels, channels); };
  std::vector<float> errors(channels);
  const auto pass_on = [&](std::size_t tap, float share) {
    std::ranges::transform(of_tap(tap), errors, of_tap(tap).begin(),
                           [share](float value, float error) { return value + share * error; });
  };
  for (std::size_t tap = 0; tap < taps_; ++tap) {
    const std::span<float> codes = of_tap(tap);
    std::ranges::copy(codes, errors.begin());
    for (float& code : codes) code = bounded((code + kWhole) - kWhole, -limits.code, limits.code);
    // With an odd number of channels, a pair may start in the tap before.
    for (std::size_t step = tap * channels | 1; limits.pairs && step < (tap + 1) * channels; step += 2)
      values[step] = bounded(values[step], -kLargestPair - values[step - 1], kLargestPair - values[step - 1]);
    std::ranges::transform(errors, codes, errors.begin(), std::minus<>());

    const bool has_right = tap % width_ + 1 < width_;
    const bool has_below = tap / width_ % height_ + 1 < height_;
    if (has_right) pass_on(tap + 1, across_);
    if (has_below) pass_on(tap + width_, down_);
    if (has_right && has_below) pass_on(tap + width_ + 1, -across_ * down_);
  }
}

std::int64_t input_channels(const IntegerNode& conv) {
  const std::int64_t groups = conv.node->int_or("group", 1);
  return groups >= 1 && conv.weight->dims[0] % groups == 0 ? groups * conv.weight->dims[1] : 0;
}

TensorPtr filter_codes(Filters filters, std::vector<float> scales, const Filters::Limits& limits, ElementType type) {
  auto codes = std::make_shared<Tensor>();
  codes->type = type;
  codes->dims = filters.weight().dims;
  codes->bytes = std::make_shared<FilterCodes>(std::move(filters), std::move(scales), limits,
                                               type == ElementType::kUint8 ? kCentre : 0);
  return codes;
}

}  // namespace onnxq
