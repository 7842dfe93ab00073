#include "lower/lookup_guards.h"

#include <map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/types.h"

namespace onnxq {
namespace {

// Size is never folded, unlike Shape, so this also hides fixed shapes. In int64, all of it runs on the CPU.
ValueId with_unknown_shape(Builder& builder, ValueId indices, ElementType type) {
  const ValueId wide = builder.cast(indices, type, ElementType::kInt64);
  const ValueId size = builder.op("Size", {wide});
  return builder.op("Reshape",
                    {wide, builder.op("Add", {builder.op("Shape", {wide}), builder.op("Sub", {size, size})})});
}

}  // namespace

void guard_lookups(ModelGraph& model) {
  const std::vector<InferredType> types = infer_types(model);
  std::vector<ValueId> of_bytes;
  for_each_node(model.graph, [&](const Node& node) {
    const ElementType table = types[node.input(0)].element;
    if (node.is("Gather") && (table == ElementType::kUint8 || table == ElementType::kInt8)) {
      of_bytes.push_back(node.input(1));
    }
  });
  if (of_bytes.empty()) return;

  Editor editor(model);
  // Indices may have been shifted for one table alone, and other tables be read by the originals.
  std::unordered_set<ValueId> uploaded;
  for (ValueId indices : of_bytes) {
    while (indices != kAbsent && !editor.constant(indices) && uploaded.insert(indices).second) {
      const Node* producer = editor.producer(indices);
      if (producer != nullptr && (producer->is("Add") || producer->is("Cast"))) indices = producer->input(0);
    }
  }
  std::map<std::pair<const Graph*, ValueId>, ValueId> guarded;
  editor.walk([&](const Node& node) {
    const ValueId indices = node.input(1);
    if (!node.is("Gather") || !uploaded.contains(indices)) return;
    ValueId& hidden = guarded[{&Editor::graph_of(node), indices}];
    if (hidden == kAbsent) {
      Builder builder(editor, Editor::before(node), model.values.name(indices));
      hidden = with_unknown_shape(builder, indices, types[indices].element);
    }
    editor.set_input(node, 1, hidden);
  });
  editor.finish();
}

}  // namespace onnxq
