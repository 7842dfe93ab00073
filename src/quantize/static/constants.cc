#include "quantize/static/constants.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "base/error.h"
#include "encode/stored_values.h"
#include "quantize/static/equalise.h"
#include "quantize/static/filters.h"

namespace onnxq {
namespace {

// Leaves half of int32 for the sum of products.
constexpr double kLargestBias = 1 << 30;
// Its product with an activation's scale must stay within float32.
constexpr double kLeastScale = 1e-20;
constexpr double kLargestFloat = std::numeric_limits<float>::max();

float largest_code(const Scheme& scheme) { return scheme.reduce_range ? 64 : 127; }

// The largest magnitude of a value or, with `pairs`, of the sum of two that an x86 kernel without VNNI adds in 16 bits.
double reach_of(std::span<const float> channel, bool pairs) {
  double reach = std::abs(channel.back());
  for (std::size_t step = 1; step < channel.size(); step += 2) {
    const double first = channel[step - 1];
    const double second = channel[step];
    const double larger = std::max(std::abs(first), std::abs(second));
    reach = std::max(reach, pairs ? std::max(larger, std::abs(first + second)) : larger);
  }
  return reach;
}

// The same for each channel of a product's weight.
std::vector<double> product_reaches(const IntegerNode& member, bool pairs) {
  const auto columns = static_cast<std::size_t>(member.weight->dims[1]);
  const bool by_rows = member.channels.axis == Axis::kRows;
  std::vector<double> result(by_rows ? 0 : columns);
  std::vector<float> row(columns);
  std::vector<float> previous(columns);
  for (std::int64_t index = 0; index < member.channels.rows; ++index) {
    read_floats(*member.weight, index * std::ssize(row), row);
    if (by_rows) {
      result.push_back(reach_of(row, pairs));
      continue;
    }
    for (std::size_t column = 0; column < columns; ++column) {
      const double value = row[column];
      const double sum = pairs && index % 2 == 1 ? value + previous[column] : 0;
      result[column] = std::max({result[column], std::abs(value), std::abs(sum)});
    }
    row.swap(previous);
  }
  return result;
}

// Its kernels widen before they multiply.
bool is_depthwise(const IntegerNode& member) {
  return member.node->is("Conv") && member.weight->dims[1] == 1 &&
         member.node->int_or("group", 1) == member.weight->dims[0];
}

// The node with its norm computes gain * (x W) + bias.
struct Affine {
  double gain = 1;
  double bias = 0;
};

std::vector<Affine> affines(const IntegerNode& member, const Usage& usage, std::size_t channels) {
  std::vector<Affine> result(channels);
  if (member.bias)
    std::ranges::transform(read_floats(*member.bias), result.begin(), [](float bias) { return Affine{1, bias}; });
  if (member.norm != nullptr) {
    const auto operand = [&](std::size_t input) { return read_floats(*usage.constant(member.norm->input(input))); };
    const std::vector<float> gains = operand(1);
    const std::vector<float> biases = operand(2);
    const std::vector<float> means = operand(3);
    const std::vector<float> variances = operand(4);
    const double epsilon = member.norm->float_or("epsilon", 1e-5F);
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const double gain = gains[channel] / std::sqrt(variances[channel] + epsilon);
      result[channel] = {gain, (result[channel].bias - means[channel]) * gain + biases[channel]};
    }
  }
  if (std::ranges::any_of(result, [](const Affine& affine) { return !std::isfinite(affine.gain + affine.bias); })) {
    fail_input(
        formatted("the bias or the norm of {} is not finite, so it cannot be quantized", quote(member.node->name)),
        "the float model is probably broken; export it again");
  }
  return result;
}

// The greatest result of a filter on inputs from the grid.
double upper_bound(std::span<const float> filter, const Affine& affine, const ActivationGrid& input) {
  const double low = input.low();
  const double high = input.high();
  double bound = affine.bias;
  for (const float value : filter) bound += std::max(affine.gain * value * low, affine.gain * value * high);
  return bound;
}

struct FilterSurvey {
  std::vector<double> reaches;
  std::vector<float> stretch;
};

FilterSurvey survey_filters(const IntegerNode& member, const Filters& filters, bool pairs,
                            std::span<const Affine> affine, const StaticPlace& place) {
  FilterSurvey survey;
  std::vector<float> values(filters.size());
  for (std::size_t filter = 0; filter < filters.count(); ++filter) {
    filters.read(filter, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail_input(formatted("the weight of {} is not finite, so it cannot be quantized", quote(member.node->name)),
                 "the float model is probably broken; export it again, or leave that weight as it is with --keep");
    }
    survey.reaches.push_back(reach_of(values, pairs));
    if (place.top > 0)
      survey.stretch.push_back(stretch_factor(upper_bound(values, affine[filter], place.input), place.top));
  }
  if (std::ranges::all_of(survey.stretch, [](float factor) { return factor == 1; })) survey.stretch.clear();
  return survey;
}

// What the rounding of each filter adds to its result on average. Inputs behind a ReLU are all positive, so this error
// is the same everywhere in the picture, and no pooling averages it out. Empty if the input's means are not known.
std::vector<double> mean_errors(const IntegerNode& member, const Filters& filters, const StaticPlace& place,
                                std::span<const float> scales, const Filters::Limits& limits) {
  if (place.means == nullptr || input_channels(member) == 0 || place.means->elements() != input_channels(member))
    return {};
  std::vector<float> means = read_floats(*place.means);
  for (std::size_t channel = 0; channel < place.stretch.size(); ++channel) means[channel] *= place.stretch[channel];

  std::vector<float> values(filters.size());
  std::vector<float> codes;
  std::vector<double> errors;
  for (std::size_t filter = 0; filter < scales.size(); ++filter) {
    filters.read(filter, values);
    codes = values;
    filters.round(codes, scales[filter], limits);
    double error = 0;
    const double scale = scales[filter];
    const std::span<const float> own = std::span(means).subspan(filters.first_input(filter), filters.inputs());
    for (std::size_t step = 0; step < codes.size();) {
      for (const double mean : own) {
        error += (codes[step] * scale - values[step]) * mean;
        ++step;
      }
    }
    if (!std::isfinite(error)) return {};
    errors.push_back(error);
  }
  return errors;
}

std::vector<float> channel_scales(std::span<const double> reach, std::span<const Affine> affine, const Scheme& scheme,
                                  float input_scale) {
  std::vector<float> scales(reach.size());
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double for_weight =
        std::abs(affine[channel].gain) * std::min(reach[channel], kLargestFloat) / largest_code(scheme);
    const double for_bias = std::abs(affine[channel].bias) / kLargestBias / input_scale;
    scales[channel] = static_cast<float>(std::clamp(std::max(for_weight, for_bias), kLeastScale, kLargestFloat));
  }
  if (scheme.per_tensor) std::ranges::fill(scales, std::ranges::max(scales));
  return scales;
}

// The stored weight lacks the gain, so its own scale is divided by that.
std::vector<float> without_gains(std::span<const float> scales, std::span<const Affine> affine) {
  std::vector<float> result;
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double gain = affine[channel].gain;
    const double size = gain == 0 ? kLargestFloat
                                  : std::clamp<double>(scales[channel] / std::abs(gain),
                                                       std::numeric_limits<float>::min(), kLargestFloat);
    result.push_back(static_cast<float>(std::copysign(size, gain)));
  }
  return result;
}

}  // namespace

StaticConstants make_static_constants(const IntegerNode& member, const Usage& usage, const Scheme& scheme,
                                      const StaticPlace& place, Encoders& encoders) {
  const bool is_signed = scheme.storage == Scheme::Storage::kInt8;
  const ElementType type = is_signed ? ElementType::kInt8 : ElementType::kUint8;
  const Filters::Limits limits{largest_code(scheme), is_signed && !scheme.reduce_range && !is_depthwise(member)};
  const auto channels = static_cast<std::size_t>(member.weight->dims[member.channels.axis == Axis::kRows ? 0 : 1]);
  const std::vector<Affine> affine = affines(member, usage, channels);
  const auto filters = member.node->is("Conv") ? std::optional(Filters(member, place.stretch)) : std::nullopt;

  FilterSurvey survey = filters ? survey_filters(member, *filters, limits.pairs, affine, place)
                                : FilterSurvey{product_reaches(member, limits.pairs)};
  std::vector<float> scales = channel_scales(survey.reaches, affine, scheme, place.input.scale);
  StaticConstants result{.code_scales = without_gains(scales, affine), .stretch = std::move(survey.stretch)};

  std::vector<double> errors;
  if (filters) {
    errors = mean_errors(member, *filters, place, result.code_scales, limits);
    result.codes = filter_codes(*filters, result.code_scales, limits, type);
  } else {
    const Int8Spec spec{.rows = member.channels.rows,
                        .channels = member.channels.axis,
                        .rule = is_signed ? Int8Spec::Rule::kSigned : Int8Spec::Rule::kCentred,
                        .reduce_range = scheme.reduce_range,
                        .given_scales = std::make_shared<const std::vector<float>>(result.code_scales)};
    result.codes = reshaped(encoders.int8(member.weight, spec).codes, member.weight->dims);
  }

  std::vector<float> bias_scales;
  std::vector<std::int32_t> bias;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const double wanted = affine[channel].bias - (errors.empty() ? 0 : affine[channel].gain * errors[channel]);
    const double steps = wanted / (scales[channel] * place.input.scale);
    bias.push_back(static_cast<std::int32_t>(std::lround(std::clamp(steps, -kLargestBias, kLargestBias))));
    // Stretching leaves the codes of the weight and of the bias as they are.
    if (!result.stretch.empty()) scales[channel] *= result.stretch[channel];
    bias_scales.push_back(scales[channel] * place.input.scale);
  }

  const std::size_t count = scheme.per_tensor ? 1 : channels;
  const Dims dims = scheme.per_tensor ? Dims{} : Dims{std::ssize(scales)};
  result.scales = make_floats(dims, std::span(scales).first(count));
  result.zero_points = make_tensor(type, dims, std::vector(count, std::byte(is_signed ? 0 : 128)));
  result.bias_scales = make_floats(dims, std::span(bias_scales).first(count));
  if (member.bias || member.norm != nullptr || !errors.empty())
    result.bias = make_tensor(ElementType::kInt32, {std::ssize(bias)}, std::as_bytes(std::span(bias)));
  return result;
}

}  // namespace onnxq
