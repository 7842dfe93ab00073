#include "lower/branches.h"

#include <utility>

#include "formats/onnx/naming.h"

namespace onnxq {

std::vector<ValueId> copy_of(Builder& builder, Node node) {
  for (ValueId& output : node.outputs) output = builder.value(node.op_type);
  node.name.clear();
  return builder.add(std::move(node)).outputs;
}

void replace_by_branches(Editor& editor, const Node& node, ValueId test, ElementType type,
                         const std::function<std::vector<ValueId>(Builder&, bool)>& write) {
  Node choice = make_node("If", {test}, node.outputs);
  choice.name = node.name;
  for (const char* name : {"then_branch", "else_branch"}) {
    choice.attributes.push_back({.name = name, .type = Attribute::Type::kGraph});
    set_name(choice.attributes.back().graphs.emplace_back().other_fields, name);
  }
  const Node& added = editor.insert(Editor::before(node), std::move(choice));
  for (const Attribute& attribute : added.attributes) {
    const Graph& branch = attribute.graphs.front();
    Builder builder(editor, editor.end_of(branch), editor.model().values.name(node.output()));
    for (const ValueId result : write(builder, &attribute == &added.attributes.front()))
      editor.add_output(branch, {result, ValueType{.element = type}});
  }
  editor.erase(node);
}

}  // namespace onnxq
