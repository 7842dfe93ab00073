#include "graph/usage.h"

#include <functional>
#include <numeric>

#include "graph/constants.h"

namespace onnxq {

Usage::Usage(const ModelGraph& model)
    : main_nodes_(model.graph.nodes),
      producers_(model.values.size()),
      first_use_(model.values.size() + 1),
      outputs_(model.values.size()),
      constants_(find_constants(model)) {
  for_each_node(model.graph, [&](const Node& node) {
    for (const ValueId output : node.outputs) producers_[output] = &node;
    for (const ValueId input : node.inputs) ++first_use_[input + 1];
  });
  producers_[kAbsent] = nullptr;

  std::partial_sum(first_use_.begin(), first_use_.end(), first_use_.begin());
  uses_.resize(first_use_.back());
  std::vector<std::size_t> next = first_use_;
  for_each_node(model.graph, [&](const Node& node) {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) uses_[next[node.inputs[input]]++] = {&node, input};
  });
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const ValueInfo& output : graph.outputs) outputs_[output.value] = true;
  });
}

bool Usage::is_in_subgraph(const Node& node) const {
  return std::less()(&node, main_nodes_.data()) || !std::less()(&node, main_nodes_.data() + main_nodes_.size());
}

}  // namespace onnxq
