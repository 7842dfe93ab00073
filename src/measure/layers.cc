#include "measure/layers.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "graph/constants.h"

namespace onnxq {
namespace {

constexpr std::int64_t kSmallestWeight = 64;

// Its output has the elements of its first input.
bool is_view(const Node& node) {
  constexpr auto kViews =
      std::to_array<std::string_view>({"Identity", "Transpose", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"});
  return node.is_standard() && node.output() != kAbsent && std::ranges::count(kViews, node.op_type) > 0;
}

bool reads_weights(const Node& node) {
  constexpr auto kReaders = std::to_array<std::string_view>(
      {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "Gather", "LSTM", "GRU", "RNN", "Attention"});
  return std::ranges::count(kReaders, node.op_type) > 0;
}

bool is_weight(const TensorPtr& tensor) {
  return tensor && tensor->rank() > 1 && tensor->elements() >= kSmallestWeight &&
         (is_float_or_half(tensor->type) || tensor->type == ElementType::kDouble ||
          tensor->type == ElementType::kBfloat16);
}

// For each value, the tensor that the model stores for it, even if a caller may override that, and the value that it
// is a view of, which may be itself.
struct Origins {
  explicit Origins(const ModelGraph& model) : stored(model.values.size()), origin(model.values.size()) {
    for (ValueId value = 0; value < origin.size(); ++value) origin[value] = value;
    for_each_graph(model.graph, [&](const Graph& graph) {
      for (const Initializer& initializer : graph.initializers) stored[initializer.value] = initializer.tensor;
    });
    for_each_node(model.graph, [&](const Node& node) {
      if (node.is("Constant") && node.output() != kAbsent) stored[node.output()] = constant_node_tensor(node);
      if (is_view(node)) origin[node.output()] = origin[node.input(0)];
    });
  }

  std::vector<TensorPtr> stored;
  std::vector<ValueId> origin;
};

void add_layers(const ModelGraph& model, const Origins& origins, const Graph& graph, std::vector<std::string>& branches,
                std::vector<Layer>& layers) {
  for (const Node& node : graph.nodes) {
    const auto input =
        std::ranges::find_if(node.inputs, [&](ValueId one) { return is_weight(origins.stored[origins.origin[one]]); });
    const auto output = std::ranges::find_if(node.outputs, [](ValueId one) { return one != kAbsent; });
    if (reads_weights(node) && input != node.inputs.end() && output != node.outputs.end()) {
      const ValueId weight = origins.origin[*input];
      const std::string& result = model.values.name(*output);
      layers.push_back({{branches, result},
                        node.name.empty() ? result : node.name,
                        node.op_type,
                        model.values.name(weight),
                        origins.stored[weight]->dims});
    }
    if (!node.is("If")) continue;
    for (const Attribute& attribute : node.attributes) {
      branches.push_back(attribute.name);
      for (const Graph& branch : attribute.graphs) add_layers(model, origins, branch, branches, layers);
      branches.pop_back();
    }
  }
}

}  // namespace

std::vector<Layer> find_layers(const ModelGraph& model) {
  std::vector<Layer> layers;
  std::vector<std::string> branches;
  add_layers(model, Origins(model), model.graph, branches, layers);
  // Two If nodes of one graph may each use a name, and a path cannot tell those apart.
  std::map<ValuePath, int> uses;
  for (const Layer& layer : layers) ++uses[layer.result];
  std::erase_if(layers, [&](const Layer& layer) { return uses[layer.result] > 1; });
  return layers;
}

std::map<std::string, std::int64_t> index_limits(const ModelGraph& model) {
  const Origins origins(model);
  std::vector<bool> is_input(model.values.size());
  for (const ValueInfo& input : model.graph.inputs) is_input[input.value] = true;

  std::map<std::string, std::int64_t> limits;
  for_each_node(model.graph, [&](const Node& node) {
    const TensorPtr& table = origins.stored[node.input(0)];
    const ValueId indices = origins.origin[node.input(1)];
    if (!node.is("Gather") || !table || !is_input[indices]) return;
    const std::int64_t axis = node.int_or("axis", 0);
    if (axis < -table->rank() || axis >= table->rank()) return;
    const std::int64_t rows = table->dims[static_cast<std::size_t>(axis < 0 ? axis + table->rank() : axis)];
    std::int64_t& limit = limits.try_emplace(model.values.name(indices), rows).first->second;
    limit = std::min(limit, rows);
  });
  return limits;
}

}  // namespace onnxq
