// The division is raised first. A gain and then a bias join it as the walk reaches them.
#include <optional>

#include "graph/constants.h"
#include "graph/pattern.h"
#include "graph/raised.h"
#include "passes/rules.h"

namespace onnxq {
namespace {

using namespace pattern;

enum Slot : std::uint8_t { kX, kEpsilon, kMean, kCentred, kScale, kGain, kBias };

// tf2onnx takes the mean of three axes by pooling.
Pattern mean(const Pattern& of) { return either({op("ReduceMean", {of}), op("GlobalAveragePool", {of})}); }

Pattern padded_mean_square(const Pattern& of) {
  return op("Add", {mean(either({op("Pow", {of, number(2)}), op("Mul", {of, of})})), scalar(kEpsilon)});
}

Pattern inverse_deviation(const Pattern& of) {
  const Pattern square = padded_mean_square(of);
  const Pattern root = op("Sqrt", {square});
  return either({op("Reciprocal", {root}), op("Div", {number(1), root}), op("Pow", {square, number(-0.5)})});
}

Pattern normalised(const Pattern& of) {
  return either({op("Div", {of, op("Sqrt", {padded_mean_square(of)})}), op("Mul", {of, inverse_deviation(of)})});
}

Pattern centred() { return named(kCentred, op("Sub", {any(kX), named(kMean, mean(any(kX)))})); }

// x * scale + (bias - mean * scale), as Keras computes it, with a bias or without.
Pattern with_gain_first() {
  const Pattern scale = named(kScale, op("Mul", {inverse_deviation(centred()), any(kGain)}));
  const Pattern shift = op("Mul", {any(kMean), any(kScale)});
  return op("Add", {op("Mul", {any(kX), scale}), either({op("Sub", {any(kBias), shift}), op("Neg", {shift})})});
}

bool averages_last_axis(Shapes& shapes, const Node& node) {
  const std::int64_t rank = shapes.rank(node.input(0));
  if (node.is("GlobalAveragePool")) return rank == 3;
  const auto axes = shapes.setting(node, "axes", 1);
  return node.int_or("keepdims", 1) != 0 && (axes == Dims{-1} || (rank > 0 && axes == Dims{rank - 1}));
}

// A float32 constant with one element for each of x's channels.
bool is_per_channel(PassContext& context, ValueId value, ValueId x) {
  const TensorPtr& tensor = context.editor.constant(value);
  return tensor && is_float_vector(tensor, context.shapes.fixed_size(x, -1));
}

bool emit(PassContext& context, const Node& node, std::string_view op_type, std::vector<ValueId> inputs,
          float epsilon) {
  Builder builder(context.editor, node);
  return context.replace(
      node, builder, builder.op(op_type, std::move(inputs), {float_attribute("epsilon", epsilon)}, raised::kDomain));
}

bool raise(PassContext& context, const Match& found, std::string_view op_type, std::string_view name) {
  Shapes& shapes = context.shapes;
  const ValueId x = found[kX];
  if (shapes.type(x) != ElementType::kFloat) return context.decline(name, kNotFloat32);
  for (const Node* step : found.nodes) {
    if ((step->is("ReduceMean") || step->is("GlobalAveragePool")) && !averages_last_axis(shapes, *step))
      return context.decline(name, "it is not over the last axis alone");
  }
  if (shapes.rank(found.nodes.front()->output()) != shapes.rank(x) || shapes.rank(found[kEpsilon]) > 1)
    return context.decline(name, "its constants add axes");
  if (!(*shapes.number(found[kEpsilon]) >= 0)) return context.decline(name, "its epsilon is negative");
  if (const auto reason = context.objection_to_fusing(found.nodes); !reason.empty())
    return context.decline(name, reason);
  std::vector<ValueId> inputs = {x};
  for (const Slot slot : {kGain, kBias}) {
    if (found[slot] == kAbsent) continue;
    if (!is_per_channel(context, found[slot], x))
      return context.decline(name, "its gain or bias is no constant vector");
    inputs.push_back(found[slot]);
  }
  return emit(context, *found.nodes.front(), op_type, std::move(inputs), *shapes.number(found[kEpsilon]));
}

bool join_gain_or_bias(PassContext& context, const Node& node) {
  for (const std::size_t side : {0, 1}) {
    const Node* norm = context.maker(node.input(side), node);
    const bool is_layer_norm = raised::is(norm, raised::kLayerNorm);
    if (!is_layer_norm && !(node.is("Mul") && raised::is(norm, raised::kRmsNorm))) continue;
    if (norm->inputs.size() != (node.is("Mul") ? 1 : 2) || !context.is_private(norm->output(), node) ||
        !is_per_channel(context, node.input(1 - side), norm->input(0)))
      continue;
    std::vector<ValueId> inputs = norm->inputs;
    inputs.push_back(node.input(1 - side));
    return emit(context, node, norm->op_type, std::move(inputs), norm->float_or("epsilon", 0));
  }
  return false;
}

bool raise_operator(PassContext& context, const Node& node) {
  Shapes& shapes = context.shapes;
  const ValueId x = node.input(0);
  const std::int64_t axis = node.int_or("axis", -1);
  const bool is_plain = node.outputs.size() == 1 && shapes.type(x) == ElementType::kFloat &&
                        (axis == -1 || (axis >= 0 && axis == shapes.rank(x) - 1)) &&
                        is_per_channel(context, node.input(1), x) &&
                        (node.input(2) == kAbsent || is_per_channel(context, node.input(2), x));
  if (!is_plain || context.editor.model().opset() < 17) return false;
  std::vector<ValueId> inputs = {x, node.input(1)};
  if (node.input(2) != kAbsent) inputs.push_back(node.input(2));
  return emit(context, node, raised::kLayerNorm, std::move(inputs), node.float_or("epsilon", 1e-5F));
}

}  // namespace

bool raise_norm(PassContext& context, const Node& node) {
  static const Pattern kLayerNorm = either({normalised(centred()), with_gain_first()});
  static const Pattern kRmsNorm = normalised(any(kX));
  if (context.is_blocked(node) && !node.is("Div")) return false;
  if (node.is("LayerNormalization")) return raise_operator(context, node);
  if (!node.is("Div") && !node.is("Mul") && !node.is("Add")) return false;
  if (!node.is("Div") && join_gain_or_bias(context, node)) return true;
  if (const auto found = match(context.shapes, kLayerNorm, node))
    return raise(context, *found, raised::kLayerNorm, "LayerNorm");
  const auto found = match(context.shapes, kRmsNorm, node);
  return found && raise(context, *found, raised::kRmsNorm, "RMSNorm");
}

}  // namespace onnxq
