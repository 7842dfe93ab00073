#include <numbers>

#include "graph/pattern.h"
#include "graph/raised.h"
#include "passes/rules.h"

namespace onnxq {
namespace {

using namespace pattern;

enum Slot : std::uint8_t { kX, kAlpha };

// x (1 + curve) / 2
Pattern gated_by(const Pattern& curve) { return product(0.5, {any(kX), op("Add", {curve, number(1)})}); }

Pattern gelu() { return gated_by(op("Erf", {product(1 / std::numbers::sqrt2, {any(kX)})})); }

Pattern tanh_gelu() {
  const Pattern x = any(kX);
  const Pattern cube =
      either({product(raised::kGeluCubic, {op("Pow", {x, number(3)})}), product(raised::kGeluCubic, {x, x, x})});
  const Pattern factored = op("Add", {product(raised::kGeluCubic, {x, x}), number(1)});
  return gated_by(op("Tanh", {either({product(raised::kGeluSlope, {op("Add", {x, cube})}),
                                      product(raised::kGeluSlope, {x, factored})})}));
}

Pattern swish() {
  const Pattern x = any(kX);
  return op("Mul", {x, op("Sigmoid", {either({x, op("Mul", {x, scalar(kAlpha)})})})});
}

bool raise(PassContext& context, const Match& found, std::string_view op_type, std::string_view name) {
  const Node& root = *found.nodes.front();
  const ValueId x = found[kX];
  if (context.shapes.type(x) != ElementType::kFloat) return context.decline(name, kNotFloat32);
  if (const auto reason = context.objection_to_fusing(found.nodes); !reason.empty())
    return context.decline(name, reason);
  for (const Node* step : found.nodes) {
    for (const ValueId input : step->inputs) {
      if (context.shapes.number(input) &&
          context.shapes.rank(input) > std::max<std::int64_t>(context.shapes.rank(x), 0))
        return context.decline(name, "its constants add axes");
    }
  }
  std::vector<Attribute> attributes;
  if (op_type == raised::kSwish)
    attributes.push_back(float_attribute("alpha", context.shapes.number(found[kAlpha]).value_or(1)));
  Builder builder(context.editor, root);
  return context.replace(root, builder, builder.op(op_type, {x}, std::move(attributes), raised::kDomain));
}

// Static quantization has integer kernels for the two steps, and the CPU provider fuses them with the Conv itself.
bool follows_conv(PassContext& context, const Node& node, ValueId x) {
  return context.made_by(x, "Conv", node) != nullptr || context.made_by(x, "BatchNormalization", node) != nullptr;
}

}  // namespace

bool raise_activation(PassContext& context, const Node& node) {
  static const Pattern kGelu = gelu();
  static const Pattern kTanhGelu = tanh_gelu();
  static const Pattern kSwish = swish();
  if (!node.is("Mul") && !node.is("Div")) return false;
  if (const auto found = match(context.shapes, kGelu, node)) return raise(context, *found, raised::kGelu, "GELU");
  if (const auto found = match(context.shapes, kTanhGelu, node))
    return raise(context, *found, raised::kTanhGelu, "GELU");
  const auto found = match(context.shapes, kSwish, node);
  if (found && follows_conv(context, node, (*found)[kX]))
    return context.decline("SiLU", "it follows a Conv, with which runtimes compute it");
  return found && raise(context, *found, raised::kSwish, "SiLU");
}

}  // namespace onnxq
