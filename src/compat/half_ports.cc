#include "compat/half_ports.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "graph/editor.h"
#include "graph/types.h"

namespace onnxq::compat {
namespace {

void narrow_input(Editor& editor, ValueId input) {
  const ValueId wide = editor.new_value(editor.model().values.name(input) + "_fp32");
  const std::vector<Use> readers = editor.readers(input);
  editor.insert(editor.start_of(editor.model().graph), make_cast(input, wide, ElementType::kFloat));
  for (const Use& use : readers) {
    const Node& reader = *use.node;
    const bool narrows = reader.is("Cast") && reader.int_or("to", 0) == static_cast<int>(ElementType::kHalf);
    editor.set_input(reader, use.input, narrows ? input : wide);
    if (!narrows) continue;
    editor.redirect(reader.output(), input);
    editor.erase_unused(reader.output());
  }
  editor.erase_unused(wide);
}

void narrow_output(Editor& editor, ValueId output, const std::vector<InferredType>& types) {
  const Node& maker = *editor.producer(output);
  const ValueId wide = editor.new_value(editor.model().values.name(output) + "_fp32");
  const bool widens =
      maker.is("Cast") && maker.input(0) < types.size() && types[maker.input(0)].element == ElementType::kHalf;
  const auto place = static_cast<std::size_t>(std::ranges::find(maker.outputs, output) - maker.outputs.begin());
  editor.set_output(maker, place, wide);
  editor.redirect(output, wide);
  editor.insert(Editor::after(maker), widens ? make_node("Identity", {maker.input(0)}, {output})
                                             : make_cast(wide, output, ElementType::kHalf));
  editor.erase_unused(wide);
}

}  // namespace

void narrow_ports(ModelGraph& model, const std::set<std::string>& names) {
  const auto is_chosen = [&](const ValueInfo& port) {
    return port.type && port.type->containers.empty() && port.type->element == ElementType::kFloat &&
           names.contains(model.values.name(port.value));
  };
  const std::vector<InferredType> types = infer_types(model);
  std::set<ValueId> narrowed;
  Editor editor(model);
  for (const ValueInfo& port : model.graph.inputs) {
    if (is_chosen(port) && !editor.is_initializer(port.value) && !editor.is_output(port.value) &&
        narrowed.insert(port.value).second)
      narrow_input(editor, port.value);
  }
  for (const ValueInfo& port : model.graph.outputs) {
    if (is_chosen(port) && editor.producer(port.value) != nullptr && narrowed.insert(port.value).second)
      narrow_output(editor, port.value, types);
  }
  editor.finish();
  for (auto* infos : {&model.graph.inputs, &model.graph.outputs, &model.graph.value_info}) {
    for (ValueInfo& info : *infos) {
      if (info.type && narrowed.contains(info.value)) info.type->element = ElementType::kHalf;
    }
  }
}

}  // namespace onnxq::compat
