#include "passes/lift_weights.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analyse/weights.h"
#include "graph/constants.h"

namespace onnxq {
namespace {

template <typename Items>
std::unordered_set<ValueId> values_of(const Items& items) {
  std::unordered_set<ValueId> values;
  for (const auto& item : items) values.insert(item.value);
  return values;
}

void drop_inputs(Graph& graph, const std::unordered_set<ValueId>& values) {
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return values.contains(input.value); });
}

void lift_from(Graph& graph, ModelGraph& model, std::vector<Initializer>& lifted) {
  const std::unordered_set<ValueId> inputs = values_of(graph.inputs);
  const std::unordered_set<ValueId> outputs = values_of(graph.outputs);
  std::vector<Node> aliases;
  // A graph's output must be made in that graph, and a name that another scope uses cannot move outwards.
  const auto lift = [&](ValueId value, const TensorPtr& tensor) {
    if (!outputs.contains(value) && !model.values.shares_name(value)) {
      lifted.push_back({value, tensor});
      return;
    }
    lifted.push_back({model.values.invent(model.values.name(value)), tensor});
    aliases.push_back(make_node("Identity", {lifted.back().value}, {value}));
  };

  std::erase_if(graph.initializers, [&](const Initializer& initializer) {
    const bool stays = &graph == &model.graph && !outputs.contains(initializer.value);
    if (stays || inputs.contains(initializer.value) || !is_weight_sized(*initializer.tensor)) return false;
    lift(initializer.value, initializer.tensor);
    return true;
  });
  std::erase_if(graph.nodes, [&](const Node& node) {
    const TensorPtr tensor = constant_node_tensor(node);
    if (!tensor || !is_weight_sized(*tensor)) return false;
    lift(node.output(), tensor);
    return true;
  });
  graph.nodes.insert(graph.nodes.begin(), aliases.begin(), aliases.end());
}

void drop_weight_inputs(ModelGraph& model) {
  const std::unordered_set<ValueId> initializers = values_of(model.graph.initializers);
  const auto has_default = [&](const ValueInfo& input) { return initializers.contains(input.value); };
  const auto listed = static_cast<std::size_t>(std::ranges::count_if(model.graph.inputs, has_default));
  if (listed == 0) return;

  const std::vector<Weight> weights = find_weights(model, Usage(model));
  // An exporter that lists every initializer, the learned ones among them, means nothing by it.
  const bool lists_all = listed == initializers.size() && std::ranges::any_of(weights, &Weight::is_learned);
  std::unordered_set<ValueId> learned;
  for (const Weight& weight : weights) {
    if (lists_all || weight.is_learned()) learned.insert(weight.value);
  }
  drop_inputs(model.graph, learned);
}

}  // namespace

void unlist_initializers(ModelGraph& model) {
  if (model.ir_version >= 4) return;
  model.ir_version = 4;
  if (model.opsets.empty()) model.import_domain("", 1);
  for_each_graph(model.graph, [](Graph& graph) { drop_inputs(graph, values_of(graph.initializers)); });
}

void lift_weights(ModelGraph& model) {
  std::vector<Initializer> lifted;
  for_each_graph(model.graph, [&](Graph& graph) { lift_from(graph, model, lifted); });
  std::ranges::move(lifted, std::back_inserter(model.graph.initializers));
  drop_weight_inputs(model);
}

}  // namespace onnxq
