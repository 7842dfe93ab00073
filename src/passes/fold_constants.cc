#include "passes/fold_constants.h"

#include <algorithm>
#include <vector>

#include "graph/element_rules.h"

namespace onnxq {

ConstantFolder::ConstantFolder(PassContext& context) : context_(context) {
  const Graph& main = context.editor.model().graph;
  for (const ValueInfo& input : main.inputs) offer_sizes(input.value, main);
}

bool ConstantFolder::absorbs(const Node& node) {
  Editor& editor = context_.editor;
  const ValueId output = node.output();
  if (output == kAbsent || editor.is_output(output)) return false;
  if (const TensorPtr tensor = editor.constant(output); tensor && node.is("Constant")) {
    // An initializer is defined from the start of its graph on, where an earlier subgraph may have its name.
    const Graph& graph = Editor::graph_of(node);
    if (&graph == &editor.model().graph && editor.model().values.shares_name(output))
      return context_.bypass(node, Builder(editor, node).local_constant(tensor));
    editor.erase(node);
    editor.add_initializer(graph, output, tensor);
    return true;
  }
  return can_build(output, Editor::graph_of(node));
}

void ConstantFolder::fold_inputs(const Node& node) {
  // Runtimes would inline the branch, and then hold it to stricter rules than it ran under.
  if (node.is("If")) return;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (!can_build(input, Editor::graph_of(node))) continue;
    if (const ValueId result = folded(input, node); result != input) context_.change_input(node, index, result);
  }
}

void ConstantFolder::offer_sizes(const Node& node) {
  for (const ValueId output : node.outputs) offer_sizes(output, Editor::graph_of(node));
}

void ConstantFolder::offer_sizes(ValueId value, const Graph& graph) {
  const SymbolicShape* shape = context_.shapes.shape(value);
  for (std::int64_t axis = 0; shape != nullptr && axis < std::ssize(*shape); ++axis) {
    const auto unknown = context_.shapes.sizes().as_unknown((*shape)[axis]);
    if (unknown && source_of(*unknown, graph) == nullptr) sources_[{&graph, *unknown}] = {value, axis};
  }
}

const ConstantFolder::Source* ConstantFolder::source_of(Sizes::Unknown unknown, const Graph& graph) const {
  const Editor& editor = context_.editor;
  for (const Graph* scope : {static_cast<const Graph*>(&editor.model().graph), &graph}) {
    const auto found = sources_.find({scope, unknown});
    if (found != sources_.end() && editor.home(found->second.value) != nullptr &&
        editor.is_visible(found->second.value, graph))
      return &found->second;
  }
  return nullptr;
}

bool ConstantFolder::can_build(ValueId value, const Graph& graph) {
  const Elements* elements = context_.shapes.elements(value);
  if (elements == nullptr) return false;
  return std::ranges::all_of(*elements, [&](Size size) {
    return std::ranges::all_of(context_.shapes.sizes().terms(size), [&](const Sizes::Term& term) {
      return std::ranges::all_of(term.factors, [&](auto unknown) { return source_of(unknown, graph) != nullptr; });
    });
  });
}

ValueId ConstantFolder::folded(ValueId value, const Node& reader) {
  Editor& editor = context_.editor;
  Shapes& shapes = context_.shapes;
  // A gain or a bias keeps its name, by which users and recipes know it.
  const bool is_stored = editor.is_initializer(value);
  if (is_stored && shapes.type(value) == ElementType::kFloat && shapes.elements(value)->size() > 1) return value;

  const Graph& graph = Editor::graph_of(reader);
  const Dims own_dims = *fixed_sizes(*shapes.shape(value));
  // Runtimes take a list of one for a bound of a Range, but not if it is a constant.
  const bool becomes_scalar = reader.is("Range") && own_dims == Dims{1};
  const Key key = {&graph, shapes.type(value), becomes_scalar ? Dims() : own_dims, *shapes.elements(value)};
  const bool is_whole_shape = context_.made_by(value, "Shape", reader) != nullptr && !shapes.integers(value);
  if (!becomes_scalar && ((is_stored && editor.home(value) == &graph) || is_whole_shape)) {
    ValueId& known = built_[key];
    if (editor.home(known) == nullptr) known = value;
    return known;
  }
  Builder builder(editor, Editor::before(reader), "size");
  return build(builder, key);
}

ValueId ConstantFolder::build(Builder& builder, const Key& key) {
  ValueId& known = built_[key];
  if (context_.editor.home(known) == nullptr) known = build_new(builder, key);
  return known;
}

ValueId ConstantFolder::build_list(Builder& builder, Elements elements) {
  const Dims dims = {std::ssize(elements)};
  return build(builder, {&builder.graph(), ElementType::kInt64, dims, std::move(elements)});
}

ValueId ConstantFolder::build_new(Builder& builder, const Key& key) {
  const auto& [graph, type, dims, elements] = key;
  if (std::ranges::all_of(elements, &Size::is_fixed)) return builder.local_constant(tensor_of(type, dims, elements));
  if (type != ElementType::kInt64)
    return builder.cast(build(builder, {graph, ElementType::kInt64, dims, elements}), ElementType::kInt64, type);
  if (dims.empty()) return builder.along("Squeeze", build_list(builder, elements), {0});
  if (dims.size() > 1) return builder.op("Reshape", {build_list(builder, elements), builder.list(dims)});
  if (elements.size() == 1) return build_size(builder, elements.front());
  std::vector<ValueId> parts;
  parts.reserve(elements.size());
  for (const Size element : elements) parts.push_back(build_list(builder, {element}));
  return builder.op("Concat", std::move(parts), {int_attribute("axis", 0)});
}

ValueId ConstantFolder::build_size(Builder& builder, Size size) {
  Sizes& sizes = context_.shapes.sizes();
  if (const auto unknown = sizes.as_unknown(size)) {
    const Source source = *source_of(*unknown, builder.graph());
    const SymbolicShape axes = *context_.shapes.shape(source.value);
    ValueId& shape = built_[{&builder.graph(), ElementType::kInt64, {std::ssize(axes)}, axes}];
    if (context_.editor.home(shape) == nullptr) shape = builder.op("Shape", {source.value});
    return axes.size() == 1 ? shape : builder.op("Gather", {shape, build_list(builder, {{source.axis}})});
  }
  const auto combine = [&](std::string_view op_type, ValueId left, ValueId right) {
    return left == kAbsent ? right : builder.op(op_type, {left, right});
  };
  ValueId sum = size.constant == 0 ? kAbsent : build_list(builder, {{size.constant}});
  for (const Sizes::Term& term : sizes.terms(size)) {
    ValueId product = term.coefficient == 1 ? kAbsent : build_list(builder, {{term.coefficient}});
    for (const Sizes::Unknown factor : term.factors)
      product = combine("Mul", product, build_list(builder, {sizes.of(factor)}));
    sum = combine("Add", sum, product);
  }
  return sum;
}

}  // namespace onnxq
