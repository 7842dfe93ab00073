#include "passes/bfloat16_weights.h"

#include <unordered_set>
#include <utility>
#include <vector>

#include "analyse/weights.h"
#include "encode/stored_values.h"
#include "graph/usage.h"

namespace onnxq {
namespace {

// The values that would change their type with the weight's; none if something computes with one of them.
std::vector<ValueId> values_before_casts(const Usage& usage, ValueId weight) {
  std::vector<ValueId> values = {weight};
  for (std::size_t next = 0; next < values.size(); ++next) {
    if (values[next] == kAbsent || usage.is_output(values[next])) return {};
    for (const Use& use : usage.readers(values[next])) {
      const Node& node = *use.node;
      if (use.input == 0 && (node.is("Identity") || node.is("Transpose") || node.is("Gather"))) {
        values.push_back(node.output());
      } else if (!node.is("Cast") || !is_float_or_half(static_cast<ElementType>(node.int_or("to", 0)))) {
        return {};
      }
    }
  }
  return values;
}

}  // namespace

WidenedWeights widen_bfloat16_weights(ModelGraph& model) {
  std::vector<Initializer*> candidates;
  for_each_graph(model.graph, [&](Graph& graph) {
    for (Initializer& initializer : graph.initializers) {
      if (initializer.tensor->type == ElementType::kBfloat16 && initializer.tensor->bytes)
        candidates.push_back(&initializer);
    }
  });
  if (candidates.empty()) return {};

  WidenedWeights weights;
  std::unordered_set<ValueId> changed;
  const Usage usage(model);
  for (Initializer* initializer : candidates) {
    TensorPtr wide = widened(initializer->tensor);
    const std::vector<ValueId> values = values_before_casts(usage, initializer->value);
    if (values.empty() || !usage.constant(initializer->value) || !is_weight_sized(*wide)) continue;
    changed.insert(values.begin(), values.end());
    weights[wide->bytes] = initializer->tensor;
    initializer->tensor = std::move(wide);
  }
  for_each_graph(model.graph, [&](Graph& graph) {
    std::erase_if(graph.value_info, [&](const ValueInfo& info) { return changed.contains(info.value); });
  });
  return weights;
}

void narrow_bfloat16_weights(ModelGraph& model, const WidenedWeights& weights) {
  std::vector<Node> casts;
  for (Initializer& initializer : model.graph.initializers) {
    const auto found = weights.find(initializer.tensor->bytes);
    if (found == weights.end()) continue;
    const ValueId narrow = model.values.invent(model.values.name(initializer.value) + "_bfloat16");
    casts.push_back(make_cast(narrow, initializer.value, ElementType::kFloat));
    initializer = {narrow, reshaped(found->second, initializer.tensor->dims)};
  }
  model.graph.nodes.insert(model.graph.nodes.begin(), casts.begin(), casts.end());
}

}  // namespace onnxq
