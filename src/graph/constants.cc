#include "graph/constants.h"

namespace onnxq {

TensorPtr constant_node_tensor(const Node& node) {
  if (!node.is("Constant") || node.attributes.size() != 1 || node.output() == kAbsent) return nullptr;
  const Attribute& value = node.attributes.front();
  if (!value.reference.empty()) return nullptr;
  if (value.name == "value") return value.tensors.empty() ? nullptr : value.tensors.front();
  if (value.name == "value_float") return make_scalar(node.float_or(value.name, 0));
  if (value.name == "value_floats") return make_floats({std::ssize(value.floats)}, value.floats);
  if (value.name == "value_ints") return make_int64s(value.ints);
  if (value.name != "value_int") return nullptr;
  const std::int64_t number = node.int_or(value.name, 0);
  return make_tensor(ElementType::kInt64, {}, std::as_bytes(std::span(&number, 1)));
}

std::vector<TensorPtr> find_constants(const ModelGraph& model) {
  std::vector<TensorPtr> constants(model.values.size());
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const Initializer& initializer : graph.initializers) constants[initializer.value] = initializer.tensor;
    // Before IR version 4 every initializer had to be listed as an input, and runtimes take them as constant.
    if (model.ir_version >= 4) {
      for (const ValueInfo& input : graph.inputs) constants[input.value] = nullptr;
    }
    for (const Node& node : graph.nodes) {
      if (node.output() == kAbsent) continue;
      constants[node.output()] = node.is("Identity") ? constants[node.input(0)] : constant_node_tensor(node);
    }
  });
  return constants;
}

bool is_float_vector(const TensorPtr& tensor, std::int64_t size) {
  return tensor && tensor->bytes && tensor->type == ElementType::kFloat && tensor->dims == Dims{size};
}

}  // namespace onnxq
