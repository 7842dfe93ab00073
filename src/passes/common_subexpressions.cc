#include "passes/common_subexpressions.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

#include "graph/element_rules.h"

namespace onnxq {
namespace {

bool is_repeatable(const Node& node) {
  const std::string_view op = node.op_type;
  const auto is_plain = [](const Attribute& attribute) {
    return attribute.graphs.empty() && attribute.sparse_tensors.empty() && attribute.types.empty();
  };
  return node.is_standard() && !node.inputs.empty() && !op.starts_with("Random") && op != "Bernoulli" &&
         op != "Multinomial" && op != "Dropout" && std::ranges::all_of(node.attributes, is_plain);
}

// A collision costs a merge, so the hash is the same on every platform.
std::uint64_t hash_of(const Node& node) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t number) { hash = (std::rotl(hash, 23) ^ number) * 0x9E3779B97F4A7C15; };
  for (const char letter : node.op_type) mix(static_cast<unsigned char>(letter));
  std::ranges::for_each(node.inputs, mix);
  for (const Attribute& attribute : node.attributes) std::ranges::for_each(attribute.ints, mix);
  return hash;
}

bool is_same_tensor(const TensorPtr& a, const TensorPtr& b) {
  const auto elements = elements_of(*a);
  return elements && a->type == b->type && a->dims == b->dims && elements == elements_of(*b);
}

bool is_same_attribute(const Attribute& a, const Attribute& b) {
  return a.name == b.name && a.ints == b.ints && a.floats == b.floats && a.strings == b.strings &&
         std::ranges::equal(a.tensors, b.tensors, is_same_tensor);
}

bool computes_the_same(const Node& a, const Node& b) {
  const auto is_given_alike = [](ValueId x, ValueId y) { return (x == kAbsent) == (y == kAbsent); };
  return &Editor::graph_of(a) == &Editor::graph_of(b) && a.op_type == b.op_type && a.inputs == b.inputs &&
         std::ranges::equal(a.outputs, b.outputs, is_given_alike) &&
         std::ranges::equal(a.attributes, b.attributes, is_same_attribute);
}

}  // namespace

bool CommonSubexpressions::merge(const Node& node) {
  if (!is_repeatable(node)) return false;
  const ValueId newest = std::ranges::max(node.inputs);
  if (newest >= by_newest_input_.size()) by_newest_input_.resize(context_.editor.model().values.size());
  const auto is_twin = [&](const Node* other) {
    return other != nullptr && !Editor::is_erased(*other) && computes_the_same(*other, node);
  };
  const Node*& first = by_newest_input_[newest];
  const Node*& earlier = first == nullptr || is_twin(first) ? first : by_hash_[hash_of(node)];
  if (!is_twin(earlier)) {
    earlier = &node;
    return false;
  }
  for (std::size_t index = 0; index < node.outputs.size(); ++index)
    context_.editor.redirect(node.outputs[index], earlier->outputs[index]);
  context_.editor.erase_unused(node.output());
  return Editor::is_erased(node);
}

}  // namespace onnxq
