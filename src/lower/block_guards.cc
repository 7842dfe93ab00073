#include "lower/block_guards.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/constants.h"

namespace onnxq {
namespace {

constexpr std::size_t kScales = 2;
constexpr std::size_t kZeroPoints = 3;

bool is_level_four(const Node& node) {
  return node.is_microsoft("MatMulNBits") && node.int_or("accuracy_level", 0) == 4 && node.input(0) != kAbsent;
}

class Guard {
 public:
  Guard(Graph& graph, const std::vector<TensorPtr>& constants, Values& values)
      : graph_(graph), constants_(constants), values_(values) {}

  void apply(bool is_subgraph) {
    for (const Initializer& initializer : graph_.initializers) guarded_.emplace(initializer.value, initializer.value);
    std::vector<Node> old_nodes = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(old_nodes.size());
    for (Node& node : old_nodes) {
      if (is_level_four(node)) {
        const TensorPtr& scales = constants_[node.input(kScales)];
        if (scales && scales->type == ElementType::kHalf) node.inputs[0] = reshaped(node.inputs[0]);
        if (is_subgraph && constants_[node.input(kZeroPoints)]) {
          node.inputs[kZeroPoints] = reshaped(node.inputs[kZeroPoints]);
        }
      }
      // A Cast has a float16 kernel itself.
      if (node.is("Cast") || node.is("Constant")) guarded_.emplace(node.output(), node.output());
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  ValueId reshaped(ValueId value) {
    const auto [entry, is_new] = guarded_.try_emplace(value);
    if (!is_new) return entry->second;
    const std::string name = values_.name(value);
    const ValueId shape = values_.invent(name + "_shape");
    entry->second = values_.invent(name + "_guarded");
    if (const TensorPtr& tensor = constants_[value]) {
      graph_.nodes.push_back(
          make_node("Constant", {}, {shape}, {tensor_attribute("value", make_int64s(tensor->dims))}));
    } else {
      graph_.nodes.push_back(make_node("Shape", {value}, {shape}));
    }
    graph_.nodes.push_back(make_node("Reshape", {value, shape}, {entry->second}));
    return entry->second;
  }

  Graph& graph_;
  const std::vector<TensorPtr>& constants_;
  Values& values_;
  std::unordered_map<ValueId, ValueId> guarded_;  // What to read in place of a value.
};

}  // namespace

void guard_block_products(ModelGraph& model) {
  std::vector<TensorPtr> constants;
  for_each_graph(model.graph, [&](Graph& graph) {
    if (std::ranges::none_of(graph.nodes, is_level_four)) return;
    if (constants.empty()) constants = find_constants(model);
    Guard(graph, constants, model.values).apply(&graph != &model.graph);
  });
}

}  // namespace onnxq
