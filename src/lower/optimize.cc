#include "lower/optimize.h"

#include <string>
#include <string_view>
#include <utility>

#include "graph/raised.h"
#include "lower/lowering.h"
#include "passes/dead_code.h"
#include "passes/rules.h"
#include "passes/sweep.h"

namespace onnxq {
namespace {

// Before it, operators broadcast by other rules.
constexpr std::int64_t kOldestOpset = 7;

// Empty if the model may be optimised.
std::string_view objection(const ModelGraph& model) {
  std::string_view reason;
  if (model.opset() < kOldestOpset) reason = "its opset is older than 7";
  for_each_node(model.graph, [&](const Node& node) {
    // Runtimes look for exact patterns around these, and some nodes that seem needless keep them right.
    if (node.op_type == "QuantizeLinear" || node.op_type == "DequantizeLinear" || node.op_type == "MatMulNBits")
      reason = "parts of it are quantized already";
    if (node.domain == raised::kDomain) reason = "it uses a domain of onnxq's own";
  });
  return reason;
}

bool raise(PassContext& context, const Node& node) {
  return fold_into_conv(context, node) || raise_norm(context, node) || raise_activation(context, node) ||
         raise_rotary(context, node) || raise_attention(context, node);
}

bool lower(Lowering& lowering, const Node& node) {
  if (node.is_microsoft("FusedConv")) {
    return lowering.context.shapes.type(node.input(0)) == ElementType::kFloat && lower_fused_conv(lowering, node);
  }
  if (node.domain != raised::kDomain) return false;
  if (node.op_type == raised::kAttention) return lower_attention(lowering, node);
  if (node.op_type == raised::kRotary) return lower_rotary(lowering, node);
  if (node.op_type == raised::kLayerNorm || node.op_type == raised::kRmsNorm) return lower_norm(lowering, node);
  return lower_activation(lowering, node);
}

}  // namespace

Optimization optimize(ModelGraph& model, Target target, std::span<const std::string> blocked) {
  if (const std::string_view reason = objection(model); !reason.empty())
    return {.fusions = {{"the whole graph", 1, std::string(reason)}}};
  remove_dead_code(model);
  std::vector<InferredType> types = infer_types(model);
  Editor editor(model);
  Shapes shapes(editor, std::move(types));
  PassContext context(editor, shapes, blocked);
  sweep(context, [&](const Node& node) { return raise(context, node); });
  Lowering lowering(context, traits(target));
  sweep(context, [&](const Node& node) { return lower(lowering, node); });
  editor.finish();
  remove_dead_code(model);
  return {context.fusions(), std::move(lowering.reordered), std::move(context.merged)};
}

void spell_out_raised(ModelGraph& model) {
  std::vector<InferredType> types = infer_types(model);
  Editor editor(model);
  Shapes shapes(editor, std::move(types));
  PassContext context(editor, shapes);
  Lowering lowering(context, traits(Target::kTjs2));
  sweep(context, [&](const Node& node) { return lower(lowering, node); });
  editor.finish();
  remove_dead_code(model);
}

}  // namespace onnxq
