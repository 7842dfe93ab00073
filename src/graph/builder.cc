#include "graph/builder.h"

#include <utility>

#include "base/text.h"

namespace onnxq {

Builder::Builder(Editor& editor, const Node& node)
    : Builder(editor, Editor::before(node), editor.model().values.name(node.output())) {}

ValueId Builder::value(std::string_view suffix) { return editor_.new_value(formatted("{}_{}", stem_, suffix)); }

ValueId Builder::constant(std::string_view suffix, TensorPtr tensor) {
  const ValueId stored = value(suffix);
  editor_.add_initializer(editor_.model().graph, stored, std::move(tensor));
  return stored;
}

ValueId Builder::local_constant(TensorPtr tensor) {
  const ValueId stored = editor_.new_value("constant");
  editor_.add_initializer(graph(), stored, std::move(tensor));
  return stored;
}

ValueId Builder::op(std::string_view op_type, std::vector<ValueId> inputs, std::vector<Attribute> attributes,
                    std::string_view domain) {
  return add(make_node(op_type, std::move(inputs), {value(op_type)}, std::move(attributes), domain)).output();
}

ValueId Builder::reshape(ValueId input, const Dims& dims) {
  return op("Reshape", {input, constant("shape", make_int64s(dims))});
}

ValueId Builder::transpose(ValueId input, Dims order) {
  return op("Transpose", {input}, {ints_attribute("perm", std::move(order))});
}

ValueId Builder::cast(ValueId input, ElementType from, ElementType to) {
  if (from == to) return input;
  return add(make_cast(input, value("Cast"), to)).output();
}

ValueId Builder::along(std::string_view op_type, ValueId input, const Dims& axes) {
  const std::int64_t opset_with_input = op_type.starts_with("Reduce") && op_type != "ReduceSum" ? 18 : 13;
  return opset() >= opset_with_input ? op(op_type, {input, list(axes)})
                                     : op(op_type, {input}, {ints_attribute("axes", axes)});
}

ValueId Builder::slice(ValueId input, std::int64_t axis, std::int64_t start, std::int64_t end) {
  if (opset() >= 10) return op("Slice", {input, list({start}), list({end}), list({axis})});
  return op("Slice", {input},
            {ints_attribute("starts", {start}), ints_attribute("ends", {end}), ints_attribute("axes", {axis})});
}

void Builder::finish(ValueId result, ValueId output, std::string node_name) {
  const Node* last = Editor::last_before(place_);
  const bool is_fresh = last != nullptr && last->output() == result && editor_.is_new(result) &&
                        editor_.reader_count(result) == 0 && !editor_.is_output(result);
  if (!is_fresh) last = editor_.producer(op("Identity", {result}));
  if (const Node* replaced = editor_.producer(output)) editor_.erase(*replaced);
  if (editor_.is_initializer(output)) editor_.set_initializer(output, nullptr);
  editor_.set_output(*last, 0, output);
  Editor::modify(*last).name = std::move(node_name);
}

}  // namespace onnxq
