#include <numbers>

#include "graph/raised.h"
#include "lower/lowering.h"

namespace onnxq {
namespace {

ValueId spell_out(Builder& builder, const Node& node) {
  const auto with = [&](std::string_view op_type, ValueId value, double number) {
    return builder.op(op_type, {value, builder.local_constant(make_scalar(static_cast<float>(number)))});
  };
  const ValueId x = node.input(0);
  if (node.op_type == raised::kSwish)
    return builder.op("Mul", {x, builder.op("Sigmoid", {with("Mul", x, node.float_or("alpha", 1))})});
  ValueId curve = kAbsent;
  if (node.op_type == raised::kGelu) {
    curve = builder.op("Erf", {with("Div", x, std::numbers::sqrt2)});
  } else {
    const ValueId cubic = builder.op("Add", {x, with("Mul", with("Pow", x, 3), raised::kGeluCubic)});
    curve = builder.op("Tanh", {with("Mul", cubic, raised::kGeluSlope)});
  }
  const ValueId half = with("Mul", x, 0.5);
  return builder.op("Mul", {half, with("Add", curve, 1)});
}

}  // namespace

bool lower_activation(Lowering& lowering, const Node& node) {
  const bool is_swish = node.op_type == raised::kSwish;
  const std::string_view gelu = node.op_type == raised::kGelu ? "Gelu" : "FastGelu";
  Builder builder = lowering.builder_for(node);
  const ValueId result = lowering.fuses(is_swish ? "SiLU" : "GELU")
                             ? builder.op(is_swish ? "QuickGelu" : gelu, node.inputs, node.attributes, kMicrosoftDomain)
                             : spell_out(builder, node);
  return lowering.context.replace(node, builder, result);
}

}  // namespace onnxq
