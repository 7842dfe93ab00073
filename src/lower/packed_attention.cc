#include "lower/packed_attention.h"

#include <algorithm>
#include <span>

#include "graph/editor.h"

namespace onnxq {

void pack_grouped_attention(ModelGraph& model) {
  Editor editor(model);
  editor.walk([&](const Node& node) {
    if (!node.is_microsoft("GroupQueryAttention") || node.inputs.size() < 3) return;
    const Node* split = editor.producer(node.input(0));
    if (split == nullptr || !split->is("Split") || split->int_or("axis", 0) != -1 ||
        !std::ranges::equal(split->outputs, std::span(node.inputs).first(3)) ||
        &Editor::graph_of(*split) != &Editor::graph_of(node))
      return;
    const ValueId query = node.input(0);
    editor.set_input(node, 0, split->input(0));
    editor.set_input(node, 1, kAbsent);
    editor.set_input(node, 2, kAbsent);
    editor.erase_unused(query);
  });
  editor.finish();
}

}  // namespace onnxq
