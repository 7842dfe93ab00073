#include "lower/newer_opset.h"

#include <algorithm>

#include "passes/inline_functions.h"

namespace onnxq {
namespace {

constexpr std::int64_t kOldestOpset = 13;
constexpr std::int64_t kOpsetWithAxesAsInput = 18;
constexpr std::int64_t kIrVersionWithFourBits = 10;

bool has_changed_meaning(const Node& node) {
  return node.is("RoiAlign") || node.is("DFT") || node.is("GridSample") || node.is("GroupNormalization") ||
         (node.is("BatchNormalization") && node.outputs.size() > 1);
}

void respell(Node& node, Graph& graph, Values& values) {
  if (node.is("Split") && node.input(1) == kAbsent) {
    node.inputs.resize(1);
    node.set(int_attribute("num_outputs", std::ssize(node.outputs)));
  }
  const Attribute* axes = node.attribute("axes");
  if (!node.is_standard() || !node.op_type.starts_with("Reduce") || axes == nullptr) return;
  graph.initializers.push_back({values.invent("axes"), make_int64s(axes->ints)});
  node.inputs.push_back(graph.initializers.back().value);
  node.erase("axes");
}

}  // namespace

void move_to_opset_with_blocks(ModelGraph& model) {
  const std::int64_t opset = model.opset();
  if (opset < kOldestOpset || opset >= kOpsetWithBlocks) return;
  inline_functions(model, Inline::kAll);
  bool can_move = model.functions.empty();
  for_each_node(model.graph, [&](const Node& node) { can_move = can_move && !has_changed_meaning(node); });
  if (!can_move) return;

  if (opset < kOpsetWithAxesAsInput) {
    for_each_graph(model.graph, [&](Graph& graph) {
      for (Node& node : graph.nodes) respell(node, graph, model.values);
    });
  }
  for (OpsetImport& import : model.opsets) {
    if (import.domain.empty() || import.domain == "ai.onnx") import.version = kOpsetWithBlocks;
  }
  model.ir_version = std::max(model.ir_version, kIrVersionWithFourBits);
}

}  // namespace onnxq
