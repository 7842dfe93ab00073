#include "rewrite/half/anchors.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analyse/constants.h"

namespace onnxq::half {
namespace {

bool rounds_activations(const Node& node) {
  return node.is_microsoft("MatMulNBits") && node.int_or("accuracy_level", 0) == 4 && node.input(0) != kAbsent;
}

void anchor(Graph& graph, const std::vector<TensorPtr>& constants, Values& values) {
  std::unordered_map<ValueId, ValueId> anchored;
  std::vector<Node> old_nodes = std::exchange(graph.nodes, {});
  graph.nodes.reserve(old_nodes.size());
  for (Node& node : old_nodes) {
    if (rounds_activations(node) && constants[node.input(2)] && constants[node.input(2)]->type == ElementType::kHalf) {
      const ValueId input = node.inputs[0];
      const auto [entry, is_new] = anchored.try_emplace(input);
      if (is_new) {
        const std::string name = values.name(input);
        const ValueId shape = values.invent(name + "_shape");
        entry->second = values.invent(name + "_anchored");
        graph.nodes.push_back(make_node("Shape", {input}, {shape}));
        graph.nodes.push_back(make_node("Reshape", {input, shape}, {entry->second}));
      }
      node.inputs[0] = entry->second;
    }
    // A Cast has a float16 kernel itself.
    if (node.is("Cast")) anchored.emplace(node.output(), node.output());
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void anchor_block_products(Model& model) {
  std::vector<TensorPtr> constants;
  for_each_graph(model.graph, [&](Graph& graph) {
    if (std::ranges::none_of(graph.nodes, rounds_activations)) return;
    if (constants.empty()) constants = find_constants(model);
    anchor(graph, constants, model.values);
  });
}

}  // namespace onnxq::half
