// onnxruntime 1.20.1 drops the fourth input of a FusedConv when it changes the layout of the channels, as it does on
// processors with AVX-512. It fuses the separate steps rightly.
#include <string>
#include <utility>
#include <vector>

#include "lower/lowering.h"

namespace onnxq {

bool lower_fused_conv(Lowering& lowering, const Node& node) {
  const Attribute* given = node.attribute("activation");
  const std::string activation = given != nullptr && !given->strings.empty() ? given->strings.front() : "Identity";
  const Attribute* listed = node.attribute("activation_params");
  const std::vector<float> numbers = listed != nullptr ? listed->floats : std::vector<float>();
  const bool is_plain =
      activation == "Identity" || activation == "Relu" || activation == "Tanh" || activation == "Sigmoid";
  const bool has_two = (activation == "HardSigmoid" || activation == "Clip") && numbers.size() == 2;
  if (node.input(3) == kAbsent || !(is_plain || has_two || (activation == "LeakyRelu" && numbers.size() == 1)))
    return false;

  Builder builder = lowering.builder_for(node);
  Node conv =
      make_node("Conv", {node.input(0), node.input(1), node.input(2)}, {builder.value("Conv")}, node.attributes);
  if (conv.inputs.back() == kAbsent) conv.inputs.pop_back();
  conv.erase("activation");
  conv.erase("activation_params");
  ValueId result = builder.op("Add", {builder.add(std::move(conv)).output(), node.input(3)});
  if (activation == "Clip") {
    result = builder.op("Max", {result, builder.local_constant(make_scalar(numbers[0]))});
    result = builder.op("Min", {result, builder.local_constant(make_scalar(numbers[1]))});
  } else {
    std::vector<Attribute> attributes;
    if (!is_plain) attributes.push_back(float_attribute("alpha", numbers[0]));
    if (has_two) attributes.push_back(float_attribute("beta", numbers[1]));
    result = builder.op(activation, {result}, std::move(attributes));
  }
  return lowering.context.replace(node, builder, result);
}

}  // namespace onnxq
