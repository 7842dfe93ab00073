#include "quantize/static/constants.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "base/error.h"
#include "encode/stored_values.h"

namespace onnxq {
namespace {

// Leaves half of int32 for the sum of products.
constexpr double kLargestBias = 1 << 30;
// Its product with an activation's scale must stay within float32.
constexpr double kLeastScale = 1e-20;
constexpr double kLargestFloat = std::numeric_limits<float>::max();

// For each channel, the largest magnitude of a value or, with `pairs`, of the sum of two that an x86 kernel without
// VNNI adds in 16 bits. A convolution runs over the input channels of one tap, then over those of the next.
std::vector<double> reaches(const IntegerNode& member, bool pairs) {
  const Tensor& weight = *member.weight;
  const auto columns = static_cast<std::size_t>(weight.elements() / member.channels.rows);
  const bool by_rows = member.channels.axis == Axis::kRows;
  std::vector<double> result(by_rows ? static_cast<std::size_t>(member.channels.rows) : columns);
  const auto include = [&](std::size_t channel, double value, double partner) {
    result[channel] = std::max({result[channel], std::abs(value), pairs ? std::abs(value + partner) : 0});
  };

  const auto inputs = static_cast<std::size_t>(weight.dims[1]);
  std::vector<float> row(columns);
  std::vector<float> previous(by_rows ? 0 : columns);
  for (std::int64_t index = 0; index < member.channels.rows; ++index) {
    read_floats(weight, index * std::ssize(row), row);
    if (!by_rows) {
      for (std::size_t column = 0; column < columns; ++column)
        include(column, row[column], index % 2 == 1 ? previous[column] : 0);
      row.swap(previous);
      continue;
    }
    const std::size_t taps = columns / inputs;
    float before = 0;
    for (std::size_t tap = 0, step = 0; tap < taps; ++tap) {
      for (std::size_t input = 0; input < inputs; ++input, ++step) {
        include(static_cast<std::size_t>(index), row[input * taps + tap], step % 2 == 1 ? before : 0);
        before = row[input * taps + tap];
      }
    }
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

// What the rounding of each filter adds to its result on average. Inputs behind a ReLU are all positive, so this error
// is the same everywhere in the picture, and no pooling averages it out. Empty if the input's means are not known.
std::vector<double> mean_errors(const IntegerNode& member, const StaticInput& input, std::span<const float> scales) {
  const Tensor& weight = *member.weight;
  const std::int64_t groups = member.node->int_or("group", 1);
  if (!member.node->is("Conv") || input.means == nullptr || groups < 1 || weight.dims[0] % groups != 0 ||
      input.means->elements() != groups * weight.dims[1]) {
    return {};
  }
  const std::vector<float> means = read_floats(*input.means);
  if (!std::ranges::all_of(means, [](float mean) { return std::isfinite(mean); })) return {};

  const auto inputs = static_cast<std::size_t>(weight.dims[1]);
  std::vector<float> row(static_cast<std::size_t>(weight.elements()) / scales.size());
  const std::size_t taps = row.size() / inputs;
  std::vector<double> errors(scales.size());
  for (std::size_t filter = 0; filter < scales.size(); ++filter) {
    read_floats(weight, static_cast<std::int64_t>(filter * row.size()), row);
    const std::size_t first = filter / (scales.size() / static_cast<std::size_t>(groups)) * inputs;
    for (std::size_t step = 0; step < row.size(); ++step) {
      const double rounded = std::nearbyint(row[step] / scales[filter]) * double{scales[filter]};
      errors[filter] += (rounded - row[step]) * means[first + step / taps];
    }
  }
  if (!std::ranges::all_of(errors, [](double error) { return std::isfinite(error); })) errors.clear();
  return errors;
}

}  // namespace

StaticConstants make_static_constants(const IntegerNode& member, const Usage& usage, const Scheme& scheme,
                                      const StaticInput& input, Encoders& encoders) {
  const bool is_signed = scheme.storage == Scheme::Storage::kInt8;
  const std::vector<double> reach = reaches(member, is_signed && !scheme.reduce_range && !is_depthwise(member));
  const std::vector<Affine> affine = affines(member, usage, reach.size());

  std::vector<float> scales(reach.size());
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double for_weight =
        std::abs(affine[channel].gain) * std::min(reach[channel], kLargestFloat) / (scheme.reduce_range ? 64 : 127);
    const double for_bias = std::abs(affine[channel].bias) / kLargestBias / input.scale;
    scales[channel] = static_cast<float>(std::clamp(std::max(for_weight, for_bias), kLeastScale, kLargestFloat));
  }
  if (scheme.per_tensor) std::ranges::fill(scales, std::ranges::max(scales));

  // The stored weight lacks the gain, so its own scale is divided by that.
  auto stored_scales = std::make_shared<std::vector<float>>();
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double gain = affine[channel].gain;
    const double size = gain == 0 ? kLargestFloat
                                  : std::clamp<double>(scales[channel] / std::abs(gain),
                                                       std::numeric_limits<float>::min(), kLargestFloat);
    stored_scales->push_back(static_cast<float>(std::copysign(size, gain)));
  }

  const std::vector<double> errors = mean_errors(member, input, *stored_scales);
  std::vector<float> bias_scales;
  std::vector<std::int32_t> bias;
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double wanted = affine[channel].bias - (errors.empty() ? 0 : affine[channel].gain * errors[channel]);
    bias_scales.push_back(scales[channel] * input.scale);
    bias.push_back(
        static_cast<std::int32_t>(std::lround(std::clamp(wanted / bias_scales.back(), -kLargestBias, kLargestBias))));
  }

  const Int8Tensors tensors =
      encoders.int8(member.weight, {.rows = member.channels.rows,
                                    .channels = member.channels.axis,
                                    .rule = is_signed ? Int8Spec::Rule::kSigned : Int8Spec::Rule::kCentred,
                                    .reduce_range = scheme.reduce_range,
                                    .given_scales = std::move(stored_scales)});
  const std::size_t count = scheme.per_tensor ? 1 : scales.size();
  const Dims dims = scheme.per_tensor ? Dims{} : Dims{std::ssize(scales)};
  const bool has_bias = member.bias || member.norm != nullptr || !errors.empty();
  return {reshaped(tensors.codes, member.weight->dims), make_floats(dims, std::span(scales).first(count)),
          make_tensor(tensors.codes->type, dims, std::vector(count, std::byte(is_signed ? 0 : 128))),
          has_bias ? make_tensor(ElementType::kInt32, {std::ssize(bias)}, std::as_bytes(std::span(bias))) : nullptr,
          make_floats(dims, std::span(bias_scales).first(count))};
}

}  // namespace onnxq
