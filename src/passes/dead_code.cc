#include "passes/dead_code.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace onnxq {
namespace {

class Sweeper {
 public:
  explicit Sweeper(ModelGraph& model) : model_(model), live_(model.values.size()), removed_(model.values.size()) {}

  void sweep(Graph& graph) {
    for (const ValueInfo& output : graph.outputs) live_[output.value] = true;
    sweep_nodes(graph.nodes);

    // The inputs of a subgraph are matched by position, so they stay, and so do their initializers.
    if (&graph != &model_.graph) {
      for (const ValueInfo& input : graph.inputs) live_[input.value] = true;
    }
    const auto is_dead = [&](const auto& initializer) { return !live_[initializer.value]; };
    for (const Initializer& initializer : graph.initializers) removed_[initializer.value] = is_dead(initializer);
    std::erase_if(graph.initializers, is_dead);

    const auto is_removed = [&](const ValueInfo& info) { return removed_[info.value]; };
    std::erase_if(graph.inputs, is_removed);
  }

  void drop_stale_value_info() {
    for_each_graph(model_.graph, [&](Graph& graph) {
      std::erase_if(graph.value_info, [&](const ValueInfo& info) { return removed_[info.value]; });
    });
  }

 private:
  bool is_needed(const Node& node) const {
    if (!node.is_standard() && node.domain != kMicrosoftDomain) return true;
    return std::ranges::any_of(node.outputs, [&](ValueId output) { return output != kAbsent && live_[output]; });
  }

  // Backwards, so that all the readers of a value have been seen before the node that makes it.
  void sweep_nodes(std::vector<Node>& nodes) {
    auto kept = nodes.end();
    for (Node& node : std::views::reverse(nodes)) {
      if (!is_needed(node)) {
        for (const ValueId output : node.outputs) removed_[output] = true;
        continue;
      }
      for (const ValueId input : node.inputs) live_[input] = true;
      for_each_subgraph(node, [&](Graph& subgraph) { sweep(subgraph); });
      if (&*--kept != &node) *kept = std::move(node);
    }
    nodes.erase(nodes.begin(), kept);
  }

  ModelGraph& model_;
  std::vector<bool> live_;
  std::vector<bool> removed_;
};

}  // namespace

void remove_dead_code(ModelGraph& model) {
  Sweeper sweeper(model);
  sweeper.sweep(model.graph);
  sweeper.drop_stale_value_info();
}

}  // namespace onnxq
