// The filters keep their name, and stay in their file: a view scales them as they are read.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "analyse/weights.h"
#include "encode/stored_values.h"
#include "graph/constants.h"
#include "graph/pattern.h"
#include "passes/rules.h"
#include "tensor/views.h"

namespace onnxq {
namespace {

constexpr std::string_view kBatchNorm = "BatchNormalization into Conv";
constexpr std::string_view kWeightNorm = "weight norm into Conv";

bool is_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

bool fold_batch_norm(PassContext& context, const Node& norm) {
  const Node* conv = context.maker(norm.input(0), norm);
  if (conv == nullptr || !(conv->is("Conv") || conv->is("ConvTranspose"))) return false;
  if (norm.inputs.size() != 5 || norm.outputs.size() != 1 || norm.int_or("training_mode", 0) != 0)
    return context.decline(kBatchNorm, "it computes statistics of its own");
  if (context.is_blocked(norm)) return context.decline(kBatchNorm, kStepIsBlocked);
  if (!context.editor.is_read_once(conv->output())) return context.decline(kBatchNorm, kStepIsReadElsewhere);
  const TensorPtr filters = context.own_constant(conv->input(1));
  if (!filters || filters->rank() < 3)
    return context.decline(kBatchNorm, "the filters are no float32 constant of the Conv's own");
  const std::size_t axis = conv->is("Conv") ? 0 : 1;
  if (axis == 1 && conv->int_or("group", 1) != 1) return context.decline(kBatchNorm, "the ConvTranspose has groups");

  std::vector<std::vector<float>> vectors;
  for (const ValueId input : {norm.inputs[1], norm.inputs[2], norm.inputs[3], norm.inputs[4], conv->input(2)}) {
    const TensorPtr& tensor = context.editor.constant(input);
    if (input == kAbsent && vectors.size() == 4) {
      vectors.emplace_back(filters->dims[axis]);
    } else if (is_float_vector(tensor, filters->dims[axis])) {
      vectors.push_back(read_floats(*tensor));
    } else {
      return context.decline(kBatchNorm, "its statistics are no float32 constants");
    }
  }
  std::vector<float>& gain = vectors[0];
  std::vector<float>& bias = vectors[1];
  for (std::size_t channel = 0; channel < gain.size(); ++channel) {
    gain[channel] /= std::sqrt(vectors[3][channel] + norm.float_or("epsilon", 1e-5F));
    bias[channel] += (vectors[4][channel] - vectors[2][channel]) * gain[channel];
  }
  if (!is_finite(gain) || !is_finite(bias)) return context.decline(kBatchNorm, "its statistics are not finite");

  context.editor.set_initializer(conv->input(1), scaled_along(filters, axis, std::move(gain)));
  Builder builder(context.editor, norm);
  Node folded = *conv;
  folded.inputs = {conv->input(0), conv->input(1), builder.constant("bias", make_floats({std::ssize(bias)}, bias))};
  folded.outputs = norm.outputs;
  context.merged[folded.input(2)] = {norm.inputs[1], norm.inputs[2], norm.inputs[3], norm.inputs[4], conv->input(2)};
  builder.add(std::move(folded));
  context.editor.erase(norm);
  context.editor.erase(*conv);
  context.count(kBatchNorm);
  return true;
}

// The length of each slice across `axis`.
std::vector<float> lengths_along(const Tensor& tensor, std::size_t axis) {
  constexpr std::int64_t kElementsPerRead = 1 << 15;
  std::int64_t run = 1;
  for (const std::int64_t size : std::span(tensor.dims).subspan(axis + 1)) run *= size;
  std::vector<double> sums(tensor.dims[axis]);
  std::vector<float> buffer;
  for (std::int64_t index = 0; index < tensor.elements();) {
    buffer.resize(std::min(kElementsPerRead, tensor.elements() - index));
    read_floats(tensor, index, buffer);
    for (const float value : buffer) sums[index++ / run % tensor.dims[axis]] += static_cast<double>(value) * value;
  }
  std::vector<float> lengths(sums.size());
  std::ranges::transform(sums, lengths.begin(), [](double sum) { return static_cast<float>(std::sqrt(sum)); });
  return lengths;
}

void fold_weight_norm(PassContext& context, const Node& conv) {
  using namespace pattern;
  enum Slot : std::uint8_t { kDirection, kGain, kLength };
  static const Pattern kScaled = [] {
    const Pattern v = any(kDirection);
    const Pattern length = named(kLength, op("ReduceL2", {v}));
    return either({op("Mul", {op("Div", {v, length}), any(kGain)}), op("Mul", {v, op("Div", {any(kGain), length})})});
  }();
  const Node* root = context.maker(conv.input(1), conv);
  const auto found = root != nullptr ? match(context.shapes, kScaled, *root) : std::nullopt;
  if (!found) return;

  Editor& editor = context.editor;
  const ValueId direction = (*found)[kDirection];
  const TensorPtr filters = editor.constant(direction);
  const TensorPtr gain = editor.constant((*found)[kGain]);
  const SymbolicShape* lengths = context.shapes.shape((*found)[kLength]);
  if (!filters || !filters->bytes || filters->type != ElementType::kFloat || filters->elements() == 0 ||
      filters->rank() < 3 || !editor.is_initializer(direction) || !gain || !gain->bytes ||
      gain->type != filters->type || lengths == nullptr || fixed_sizes(*lengths) != gain->dims ||
      gain->rank() != filters->rank() || !is_vector(*gain)) {
    context.decline(kWeightNorm, "it is no float32 constant with one gain for each step of one axis");
    return;
  }
  if (editor.reader_count(direction) != 2 || editor.is_output(direction) ||
      !context.objection_to_fusing(found->nodes).empty() || editor.is_output(root->output())) {
    context.decline(kWeightNorm, kStepIsReadElsewhere);
    return;
  }
  const auto axis = static_cast<std::size_t>(std::ranges::max_element(gain->dims) - gain->dims.begin());
  if (gain->dims[axis] != filters->dims[axis]) return;
  std::vector<float> factors = read_floats(*gain);
  std::ranges::transform(factors, lengths_along(*filters, axis), factors.begin(), std::divides<>());
  if (!is_finite(factors)) return;
  editor.set_initializer(direction, scaled_along(filters, axis, std::move(factors)));
  context.bypass(*root, direction);
  context.count(kWeightNorm);
}

}  // namespace

bool fold_into_conv(PassContext& context, const Node& node) {
  if (node.is("Conv") || node.is("ConvTranspose")) fold_weight_norm(context, node);
  return node.is("BatchNormalization") && fold_batch_norm(context, node);
}

}  // namespace onnxq
