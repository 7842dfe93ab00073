#include "repository/tied_head.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "encode/stored_values.h"
#include "graph/editor.h"

namespace onnxq {

void tie_output_heads(ModelGraph& model, Workers& workers) {
  Editor editor(model);
  const auto is_matrix = [&](ValueId value) {
    const TensorPtr& tensor = editor.constant(value);
    return tensor && editor.is_initializer(value) && tensor->bytes && tensor->type == ElementType::kFloat &&
           tensor->rank() == 2 && tensor->elements() > 0;
  };
  std::set<ValueId> tables;
  std::set<ValueId> heads;
  for (const Node* node : editor.nodes_of(model.graph)) {
    if (node->is("Gather") && is_matrix(node->input(0))) tables.insert(node->input(0));
    if (node->is("MatMul") && is_matrix(node->input(1))) heads.insert(node->input(1));
  }

  std::vector<std::pair<ValueId, ValueId>> pairs;
  std::vector<Comparison> comparisons;
  for (const ValueId head : heads) {
    const Dims& dims = editor.constant(head)->dims;
    for (const ValueId table : tables) {
      if (tables.contains(head) || editor.constant(table)->dims != Dims{dims[1], dims[0]}) continue;
      pairs.emplace_back(table, head);
      comparisons.push_back({editor.constant(table), editor.constant(head), true});
    }
  }
  const std::vector<bool> equal = comparisons.empty() ? std::vector<bool>() : compare_tensors(comparisons, workers);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const auto [table, head] = pairs[index];
    if (!equal[index] || !editor.is_initializer(head)) continue;
    editor.set_initializer(head, nullptr);
    Node transpose = make_node("Transpose", {table}, {head}, {ints_attribute("perm", {1, 0})});
    transpose.name = model.values.name(head) + "/Transpose";
    editor.insert(editor.start_of(model.graph), std::move(transpose));
  }
  editor.finish();
}

}  // namespace onnxq
