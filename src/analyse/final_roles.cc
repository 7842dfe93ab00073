#include "analyse/final_roles.h"

#include <algorithm>
#include <ranges>

namespace onnxq {
namespace {

Role merged(Role a, Role b) { return a == Role::kExact || b == Role::kExact ? Role::kExact : std::min(a, b); }

// The input of the body that stands for this input of a Scan or Loop, or kAbsent.
ValueId body_input(const Node& node, std::size_t input) {
  const Attribute* body = node.is("Scan") || node.is("Loop") ? node.attribute("body") : nullptr;
  if (body == nullptr || body->graphs.empty() || body->graphs.front().inputs.size() != node.inputs.size())
    return kAbsent;
  return body->graphs.front().inputs[input].value;
}

}  // namespace

FinalRoles::FinalRoles(const ModelGraph& model)
    : final_roles_(model.values.size(), Role::kShapeOnly), as_output_(final_roles_) {
  trace(model.graph, Role::kTerm);
}

Role FinalRoles::of(const Node& node, std::size_t input) const {
  if (const ValueId inner = body_input(node, input); inner != kAbsent) return merged(final_roles_[inner], Role::kTerm);
  const Role role = role_of(node, input);
  return role == Role::kMoved || role == Role::kLookup ? of_outputs(node) : std::max(role, Role::kLinear);
}

Role FinalRoles::of_outputs(const Node& node) const {
  Role role = Role::kShapeOnly;
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) role = merged(role, final_roles_[output]);
  }
  return role;
}

// Backwards, so that all the readers of a value have been seen before the node that makes it.
void FinalRoles::trace(const Graph& graph, Role role_of_outputs) {
  for (const ValueInfo& output : graph.outputs) {
    as_output_[output.value] = merged(as_output_[output.value], role_of_outputs);
    final_roles_[output.value] = merged(final_roles_[output.value], role_of_outputs);
  }
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const Role passed_on = of_outputs(node);
    for_each_subgraph(node, [&](const Graph& subgraph) { trace(subgraph, merged(passed_on, Role::kTerm)); });
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      final_roles_[node.inputs[input]] = merged(final_roles_[node.inputs[input]], of(node, input));
    }
  }
}

}  // namespace onnxq
