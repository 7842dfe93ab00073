#include "lower/half/long_sums.h"

#include <algorithm>
#include <cstdint>

#include "graph/editor.h"
#include "graph/shapes.h"
#include "lower/half/effects.h"

namespace onnxq::half {
namespace {

// An equal share of so many steps is still two units in the last place of their sum.
constexpr std::int64_t kMostHalfSteps = 512;

bool is_uncached_attention(const Node& node) {
  return node.is_microsoft("MultiHeadAttention") && node.outputs.size() == 1;
}

// Whether the node's result is a softmax if an input is: moved, cast, or multiplied by a mask.
bool passes_shares(const Node& node) { return node.is("Cast") || node.is("Mul") || effect_of(node) == Effect::kMove; }

bool may_be_long(std::int64_t steps) { return steps < 0 || steps > kMostHalfSteps; }

}  // namespace

std::vector<bool> find_long_sums(ModelGraph& model, const std::vector<InferredType>& types) {
  std::vector<bool> found(model.values.size());
  bool is_needed = false;
  for_each_node(model.graph,
                [&](const Node& node) { is_needed = is_needed || node.is("Softmax") || is_uncached_attention(node); });
  if (!is_needed) return found;

  Editor editor(model);
  Shapes shapes(editor, types);
  std::vector<bool> holds_shares(found.size());
  const auto is_shares = [&](ValueId value) -> bool { return holds_shares[value]; };
  editor.walk([&](const Node& node) {
    shapes.infer(node);
    if (node.output() == kAbsent) return;
    if (is_uncached_attention(node)) {
      found[node.output()] = may_be_long(shapes.fixed_size(node.input(2), -2));
    } else if (node.is("MatMul") && is_shares(node.input(0)) && !editor.constant(node.input(1))) {
      found[node.output()] =
          may_be_long(std::max(shapes.fixed_size(node.input(0), -1), shapes.fixed_size(node.input(1), -2)));
    } else if (node.is("Softmax") || (std::ranges::any_of(node.inputs, is_shares) && passes_shares(node))) {
      holds_shares[node.output()] = true;
    }
  });
  editor.finish();
  return found;
}

}  // namespace onnxq::half
