#include "lower/head_order.h"

#include <vector>

#include "graph/constants.h"
#include "tensor/views.h"

namespace onnxq {
namespace {

// The weight that a MatMul alone reads, perhaps through a Transpose.
struct OwnMatrix {
  ValueId weight = kAbsent;
  std::size_t depth_axis = 0;
  std::int64_t depth = 0;
  std::int64_t channels = 0;
};

OwnMatrix own_matrix(PassContext& context, const Node* product) {
  if (product == nullptr || !product->is("MatMul")) return {};
  ValueId value = product->input(1);
  const Node* transpose = context.editor.producer(value);
  const bool is_turned = transpose != nullptr && transpose->is("Transpose") && context.editor.is_read_once(value) &&
                         permutation(*transpose, 2) == Dims{1, 0};
  if (is_turned) value = transpose->input(0);
  const TensorPtr weight = context.own_constant(value);
  if (!weight || weight->rank() != 2) return {};
  const std::size_t depth_axis = is_turned ? 1 : 0;
  return {value, depth_axis, weight->dims[depth_axis], weight->dims[1 - depth_axis]};
}

void reorder(PassContext& context, ValueId constant, std::size_t axis, const Dims& order) {
  context.editor.set_initializer(constant, reordered_along(context.editor.constant(constant), axis, order));
}

// The node that reads a value as its first input, if nothing else needs the value.
const Node* sole_reader(PassContext& context, ValueId value) {
  if (!context.editor.is_read_once(value)) return nullptr;
  const Use use = context.editor.readers(value).front();
  return use.input == 0 && context.maker(value, *use.node) != nullptr ? use.node : nullptr;
}

}  // namespace

ValueId reorder_query(PassContext& context, const Node& attention, ValueId query, const Dims& order) {
  const std::int64_t width = context.shapes.fixed_size(query, 2);
  // Heads are split again after `query`, by a Reshape and a Transpose that are about to go.
  const Node* reshape = sole_reader(context, query);
  const Node* transpose = reshape != nullptr ? sole_reader(context, reshape->output()) : nullptr;
  if (transpose == nullptr || sole_reader(context, transpose->output()) != &attention) return kAbsent;

  std::vector<ValueId> changed = {query};
  const Node* node = context.maker(query, attention);
  const auto step_back = [&](ValueId input) {
    changed.push_back(input);
    node = context.editor.is_read_once(input) ? context.maker(input, attention) : nullptr;
  };
  if (node != nullptr && node->is_microsoft("RotaryEmbedding") && node->int_or("num_heads", 0) == std::ssize(order))
    step_back(node->input(0));
  ValueId bias = kAbsent;
  if (node != nullptr && node->is("Add")) {
    const std::size_t side = context.editor.constant(node->input(0)) ? 0 : 1;
    bias = node->input(side);
    if (!is_float_vector(context.own_constant(bias), width)) return kAbsent;
    step_back(node->input(1 - side));
  }
  const OwnMatrix matrix = own_matrix(context, node);
  if (matrix.channels != width) return kAbsent;

  reorder(context, matrix.weight, 1 - matrix.depth_axis, order);
  if (bias != kAbsent) reorder(context, bias, 0, order);
  for (const ValueId value : changed) context.rename(value);
  return reshape->input(0);
}

bool reorder_reader(Lowering& lowering, const Node& attention, const Dims& order) {
  PassContext& context = lowering.context;
  const std::int64_t width = std::ssize(order) * context.shapes.fixed_size(attention.output(), 3);
  const Node* transpose = sole_reader(context, attention.output());
  if (transpose == nullptr || !transpose->is("Transpose") || permutation(*transpose, 4) != Dims{0, 2, 1, 3})
    return false;
  const Node* reshape = sole_reader(context, transpose->output());
  if (reshape == nullptr || !reshape->is("Reshape")) return false;
  const Node* product = sole_reader(context, reshape->output());
  const OwnMatrix matrix = own_matrix(context, product);
  if (matrix.depth != width) return false;

  reorder(context, matrix.weight, matrix.depth_axis, order);
  lowering.reordered.push_back({matrix.weight, order});
  for (const ValueId value : {attention.output(), transpose->output(), reshape->output()}) context.rename(value);
  return true;
}

}  // namespace onnxq
