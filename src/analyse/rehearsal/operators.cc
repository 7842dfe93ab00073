#include "analyse/rehearsal/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

namespace onnxq {
namespace {

struct Call {
  const Node& node;
  const Usage& usage;
  const std::function<Samples(ValueId)>& samples_of;

  Samples input(std::size_t index) const { return samples_of(node.input(index)); }

  // What the node is given as the attribute `name` or, in newer opsets, as an input.
  Dims setting(std::string_view name, std::size_t index) const {
    if (const Attribute* attribute = node.attribute(name)) return attribute->ints;
    const TensorPtr& tensor = usage.constant(node.input(index));
    return tensor ? small_integers(*tensor).value_or(Dims()) : Dims();
  }
};

using Results = std::vector<Samples>;
using Rule = Results (*)(const Call&);

// Ranks are not known here, and most activations are [batch, steps, width].
bool is_last_axis(std::int64_t axis) { return axis == -1 || axis == 2; }

// From e^x = (1 + x / 256)^256, nearly.
float sigmoid(float x) {
  float power = 1 + std::min(std::abs(x), 64.0F) / 256;
  for (int squaring = 0; squaring < 8; ++squaring) power *= power;
  return (x > 0 ? power : 1) / (power + 1);
}

float normal_share(float x) { return sigmoid(x * (1.5958F + 0.0714F * x * x)); }

template <typename Curve>
Samples mapped(Samples samples, const Curve& curve) {
  for (float& value : samples) value = curve(value);
  return samples;
}

Samples gelu(Samples samples) {
  return mapped(std::move(samples), [](float x) { return x * normal_share(x); });
}

template <typename Combine>
Samples combined(Samples left, const Samples& right, const Combine& combine) {
  if (left.empty() || right.empty()) return {};
  if (width_of(left) == 1) {
    for (left.reserve(right.size()); left.size() < right.size();) left.push_back(left[left.size() - kSamples]);
  }
  if (left.size() == right.size()) {
    std::ranges::transform(left, right, left.begin(), combine);
    return left;
  }
  if (width_of(right) != 1) return {};
  for (std::size_t index = 0; index < left.size(); ++index) left[index] = combine(left[index], right[index % kSamples]);
  return left;
}

Samples row_means(const Samples& samples) {
  if (samples.empty()) return {};
  Samples means(kSamples);
  for (std::size_t index = 0; index < samples.size(); ++index) means[index % kSamples] += samples[index];
  return mapped(std::move(means), [&](float sum) { return sum / static_cast<float>(width_of(samples)); });
}

Samples normed(const Call& call, Samples samples, bool centres, std::size_t gain, std::size_t bias) {
  if (centres) samples = combined(samples, row_means(samples), std::minus<>());
  const float epsilon = call.node.float_or("epsilon", 1e-5F);
  const Samples inverses =
      mapped(row_means(product_of(samples, samples)), [&](float square) { return 1 / std::sqrt(square + epsilon); });
  samples = product_of(product_of(std::move(samples), inverses), call.input(gain));
  return samples.empty() ? samples : sum_of(std::move(samples), call.input(bias));
}

// A term that is not known, such as the patches beside their positions, is taken for noise that outweighs the other.
Samples sum_of_terms(const Call& call) {
  constexpr float kUnknownSize = 2;
  Samples known = call.input(0);
  Samples other = call.input(1);
  if (known.empty()) known.swap(other);
  if (other.empty() && rows_differ(known)) {
    const Samples sizes =
        mapped(row_means(product_of(known, known)), [](float square) { return kUnknownSize * std::sqrt(square); });
    if (width_of(known) > 1) other = product_of(noise(width_of(known)), sizes);
  }
  return sum_of(std::move(known), other);
}

Results norm_of_sum(const Call& call, bool centres) {
  const Samples sum = sum_of(sum_of_terms(call), call.input(centres ? 4 : 3));
  return {normed(call, sum, centres, 2, centres ? 3 : SIZE_MAX), {}, {}, sum};
}

Results root_mean_square_norm(const Call& call) { return {normed(call, call.input(0), false, 1, SIZE_MAX)}; }
Results passed_on(const Call& call) { return {call.input(0)}; }

Results power(const Call& call) {
  const Samples exponent = call.input(1);
  if (width_of(exponent) != 1 || (exponent.front() != 2 && exponent.front() != 3)) return {};
  return {mapped(call.input(0), [&](float x) { return exponent.front() == 2 ? x * x : x * x * x; })};
}

Results mean(const Call& call) {
  const Dims axes = call.setting("axes", 1);
  if (axes.size() != 1) return {};
  return {is_last_axis(axes.front()) ? row_means(call.input(0)) : call.input(0)};
}

Samples stretch(const Samples& samples, std::int64_t start, std::int64_t end) {
  const auto width = static_cast<std::int64_t>(width_of(samples));
  const auto place = [&](std::int64_t step) {
    return samples.begin() +
           std::clamp<std::int64_t>(step < 0 ? step + width : step, 0, width) * std::int64_t{kSamples};
  };
  return {place(start), std::max(place(start), place(end))};
}

Results slice(const Call& call) {
  const Dims axes = call.setting("axes", 3);
  if (axes.size() != 1) return {};
  if (!is_last_axis(axes.front())) return passed_on(call);
  const Dims starts = call.setting("starts", 1);
  const Dims ends = call.setting("ends", 2);
  const Dims strides = call.setting("steps", 4);
  if (starts.size() != 1 || ends.size() != 1 || (!strides.empty() && strides != Dims{1})) return {};
  return {stretch(call.input(0), starts.front(), ends.front())};
}

Results split(const Call& call) {
  if (!is_last_axis(call.node.int_or("axis", 0)) || call.node.outputs.empty()) return {};
  const Samples whole = call.input(0);
  const auto width = static_cast<std::int64_t>(width_of(whole));
  Dims widths = call.setting("split", 1);
  if (widths.empty()) widths.assign(call.node.outputs.size(), width / std::ssize(call.node.outputs));
  Results parts;
  for (std::int64_t start = 0; const std::int64_t part : widths) {
    if (part < 0 || part > width) return {};
    parts.push_back(stretch(whole, start, start + part));
    start += part;
  }
  return parts;
}

// Rows that are joined, as a class token and patches are, go by the last of them.
Results concat(const Call& call) {
  if (is_last_axis(call.node.int_or("axis", 0)) || call.node.inputs.empty()) return {};
  return {call.input(call.node.inputs.size() - 1)};
}

// clang-format off
const std::map<std::string_view, Rule>& rules() {
  static const std::map<std::string_view, Rule> table = {
      {"Identity", passed_on}, {"Dropout", passed_on}, {"Cast", passed_on}, {"Reshape", passed_on},
      {"Flatten", passed_on}, {"Squeeze", passed_on}, {"Unsqueeze", passed_on}, {"Expand", passed_on},
      {"Gather", passed_on}, {"Slice", slice}, {"Split", split}, {"Concat", concat},
      {"Pow", power}, {"ReduceMean", mean},
      {"Add", [](const Call& c) { return Results{sum_of_terms(c)}; }},
      {"Mul", [](const Call& c) { return Results{product_of(c.input(0), c.input(1))}; }},
      {"Sub", [](const Call& c) { return Results{combined(c.input(0), c.input(1), std::minus<>())}; }},
      {"Div", [](const Call& c) { return Results{combined(c.input(0), c.input(1), std::divides<>())}; }},
      {"Sqrt", [](const Call& c) { return Results{mapped(c.input(0), [](float x) { return std::sqrt(x); })}; }},
      {"Reciprocal", [](const Call& c) { return Results{mapped(c.input(0), [](float x) { return 1 / x; })}; }},
      {"Relu", [](const Call& c) { return Results{mapped(c.input(0), [](float x) { return std::max(x, 0.0F); })}; }},
      {"Sigmoid", [](const Call& c) { return Results{mapped(c.input(0), sigmoid)}; }},
      {"Tanh", [](const Call& c) { return Results{mapped(c.input(0), [](float x) { return 2 * sigmoid(2 * x) - 1; })}; }},
      {"Erf", [](const Call& c) {
         return Results{mapped(c.input(0), [](float x) { return 2 * normal_share(x * std::sqrt(2.0F)) - 1; })}; }},
      {"Gelu", [](const Call& c) { return Results{gelu(c.input(0))}; }},
      {"FastGelu", [](const Call& c) { return Results{gelu(sum_of(c.input(0), c.input(1)))}; }},
      {"BiasGelu", [](const Call& c) { return Results{gelu(sum_of(c.input(0), c.input(1)))}; }},
      {"QuickGelu", [](const Call& c) {
         const float alpha = c.node.float_or("alpha", 1.702F);
         return Results{mapped(c.input(0), [&](float x) { return x * sigmoid(alpha * x); })}; }},
      {"LayerNormalization", [](const Call& c) { return Results{normed(c, c.input(0), true, 1, 2)}; }},
      {"RMSNormalization", root_mean_square_norm}, {"SimplifiedLayerNormalization", root_mean_square_norm},
      {"SkipLayerNormalization", [](const Call& c) { return norm_of_sum(c, true); }},
      {"SkipSimplifiedLayerNormalization", [](const Call& c) { return norm_of_sum(c, false); }},
  };
  return table;
}
// clang-format on

}  // namespace

bool is_rehearsed(const Node& node) {
  return (node.is_standard() || node.domain == kMicrosoftDomain) && rules().contains(node.op_type);
}

std::vector<Samples> rehearse_node(const Node& node, const Usage& usage,
                                   const std::function<Samples(ValueId)>& samples_of) {
  return rules().at(node.op_type)({node, usage, samples_of});
}

Samples sum_of(Samples samples, const Samples& other) {
  if (samples.empty()) return width_of(other) > 1 ? other : Samples();
  if (other.empty()) return width_of(samples) > 1 ? samples : Samples();
  return combined(std::move(samples), other, std::plus<>());
}

Samples product_of(Samples samples, const Samples& other) {
  return combined(std::move(samples), other, std::multiplies<>());
}

}  // namespace onnxq
