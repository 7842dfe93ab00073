#include <algorithm>
#include <optional>
#include <utility>

#include "passes/rules.h"

namespace onnxq {
namespace {

// Keeps the walk linear in the number of nodes.
constexpr int kMostSteps = 4;

bool only_reshapes(const Node* node) {
  return node != nullptr &&
         (node->is("Reshape") || node->is("Squeeze") || node->is("Unsqueeze") || node->is("Flatten"));
}

bool join_transposes(PassContext& context, const Node& node) {
  const Attribute* given = node.attribute("perm");
  const std::int64_t rank = given != nullptr ? std::ssize(given->ints) : context.shapes.rank(node.input(0));
  auto order = rank >= 0 ? permutation(node, rank) : std::nullopt;
  if (!order) return false;
  if (std::ranges::is_sorted(*order)) return context.bypass(node, node.input(0));

  const Node* first = context.made_by(node.input(0), "Transpose", node);
  const auto first_order = first != nullptr ? permutation(*first, rank) : std::nullopt;
  if (!first_order) return false;
  for (std::int64_t& axis : *order) axis = (*first_order)[axis];
  if (std::ranges::is_sorted(*order)) return context.bypass(node, first->input(0));
  // A runtime can fold a last Transpose into the product after it, so one that others read is no loss.
  if (!context.is_private(first->output(), node)) return false;
  Editor::modify(node).set(ints_attribute("perm", std::move(*order)));
  context.change_input(node, 0, first->input(0));
  return false;
}

// With 0 for an axis that stays. -1 is used only where no other axis can be empty, since it would then be undefined.
std::optional<Dims> constant_shape(const SymbolicShape& from, const SymbolicShape& to) {
  Dims shape;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_fixed() && to[axis].constant > 0) {
      shape.push_back(to[axis].constant);
    } else {
      shape.push_back(axis < from.size() && from[axis] == to[axis] ? 0 : -1);
    }
  }
  const auto open = std::ranges::count(shape, -1);
  if (open > 1 || (open == 1 && std::ranges::count(shape, 0) > 0)) return std::nullopt;
  return shape;
}

bool join_reshapes(PassContext& context, const Node& node) {
  const SymbolicShape* to = context.shapes.shape(node.output());
  if (to == nullptr) return false;
  ValueId source = kAbsent;
  Dims shape;
  const Node* step = &node;
  for (int count = 0; count < kMostSteps && only_reshapes(step); ++count) {
    const ValueId input = step->input(0);
    const SymbolicShape* from = context.shapes.shape(input);
    if (from != nullptr && *from == *to) return context.bypass(node, input);
    if (auto constant = constant_shape(from != nullptr ? *from : SymbolicShape(), *to)) {
      source = input;
      shape = std::move(*constant);
    }
    step = context.maker(input, node);
  }
  if (!node.is("Reshape") || node.inputs.size() != 2 || source == kAbsent) return false;
  if (source == node.input(0) && context.shapes.integers(node.input(1)) == shape && node.int_or("allowzero", 0) == 0)
    return false;
  Editor::modify(node).erase("allowzero");
  context.change_input(node, 0, source);
  context.change_input(node, 1, Builder(context.editor, node).list(shape));
  return false;
}

}  // namespace

bool join_rearrangements(PassContext& context, const Node& node) {
  if (node.input(0) == kAbsent) return false;
  if (node.is("Transpose")) return join_transposes(context, node);
  return only_reshapes(&node) && join_reshapes(context, node);
}

}  // namespace onnxq
