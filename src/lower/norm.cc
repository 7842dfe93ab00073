#include <utility>

#include "graph/raised.h"
#include "lower/lowering.h"

namespace onnxq {
namespace {

constexpr std::int64_t kOpsetWithLayerNorm = 17;

// The Add of two activations of one shape that the norm reads, or null.
const Node* residual_sum(PassContext& context, const Node& norm) {
  const Node* sum = context.made_by(norm.input(0), "Add", norm);
  const SymbolicShape* shape = context.shapes.shape(norm.input(0));
  if (sum == nullptr || shape == nullptr || shape->size() != 3 || sum->inputs.size() != 2 || context.is_blocked(*sum))
    return nullptr;
  for (const ValueId term : sum->inputs) {
    const SymbolicShape* own = context.shapes.shape(term);
    if (own == nullptr || *own != *shape || context.editor.constant(term)) return nullptr;
  }
  return sum;
}

// The node takes the place of the sum, which others may read before the norm does.
void fuse_with_sum(PassContext& context, const Node& norm, const Node& sum) {
  std::vector<ValueId> inputs = sum.inputs;
  inputs.insert(inputs.end(), norm.inputs.begin() + 1, norm.inputs.end());
  std::vector<ValueId> outputs = {norm.output()};
  if (!context.editor.is_read_once(sum.output())) outputs.insert(outputs.end(), {kAbsent, kAbsent, sum.output()});
  context.editor.insert(Editor::before(sum), make_node("SkipSimplifiedLayerNormalization", std::move(inputs),
                                                       std::move(outputs), norm.attributes, kMicrosoftDomain));
  context.editor.erase(norm);
  context.editor.erase(sum);
}

// In the one spelling that every ONNX Runtime fuses at load. Its own operators for this are no valid ONNX.
ValueId spell_out(Builder& builder, const Node& norm, bool centres) {
  const auto number = [&](float value) { return builder.local_constant(make_scalar(value)); };
  ValueId x = norm.input(0);
  if (centres) x = builder.op("Sub", {x, builder.along("ReduceMean", x, {-1})});
  const ValueId square = builder.along("ReduceMean", builder.op("Pow", {x, number(2)}), {-1});
  x = builder.op("Div", {x, builder.op("Sqrt", {builder.op("Add", {square, number(norm.float_or("epsilon", 0))})})});
  if (norm.input(1) != kAbsent) x = builder.op("Mul", {x, norm.input(1)});
  return norm.input(2) == kAbsent ? x : builder.op("Add", {x, norm.input(2)});
}

}  // namespace

bool lower_norm(Lowering& lowering, const Node& node) {
  PassContext& context = lowering.context;
  const bool centres = node.op_type == raised::kLayerNorm;
  const std::string_view name = centres ? "LayerNorm" : "RMSNorm";
  const bool has_gain = node.input(1) != kAbsent;
  // On the CPU, SkipLayerNormalization takes twice as long as an Add and a LayerNormalization.
  const Node* sum = centres ? nullptr : residual_sum(context, node);
  if (sum != nullptr && has_gain && context.editor.is_initializer(node.input(1)) && lowering.target.fused_operators) {
    lowering.fuses("RMSNorm with its residual sum");
    fuse_with_sum(context, node, *sum);
    return true;
  }
  Builder builder = lowering.builder_for(node);
  if (centres && has_gain && builder.opset() >= kOpsetWithLayerNorm) {
    context.count(name);
    return context.replace(node, builder, builder.op("LayerNormalization", node.inputs, node.attributes));
  }
  context.decline(name, "its opset has no operator for it alone, so the runtime fuses it at load");
  return context.replace(node, builder, spell_out(builder, node, centres));
}

}  // namespace onnxq
