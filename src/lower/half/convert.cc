// Decides on a flat view of the model (flow.h, precision.h), then edits it. Each value ends up in at most two copies:
// the one that its producer gives, and one Cast of that, placed right after the producer and shared by all readers.
#include "lower/half/convert.h"

#include <array>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/editor.h"
#include "lower/half/flow.h"
#include "lower/half/fusions.h"
#include "lower/half/precision.h"

namespace onnxq {
namespace half {
namespace {

ElementType float_type(bool is_half) { return is_half ? ElementType::kHalf : ElementType::kFloat; }

struct Copies {
  ValueId in_float = kAbsent;
  ValueId in_half = kAbsent;
  bool made_in_half = false;
  bool needs_other = false;
  const Graph* home = nullptr;

  ValueId& of(bool is_half) { return is_half ? in_half : in_float; }
  ValueId made() const { return made_in_half ? in_half : in_float; }
  ValueId other() const { return made_in_half ? in_float : in_half; }
};

class Converter {
 public:
  Converter(ModelGraph& model, const Flow& flow, const Precision& precision, RewriteContext& context)
      : model_(model), flow_(flow), precision_(precision), context_(context), copies_(flow.types.size()) {}

  void edit() {
    find_needs();
    name_copies();
    for_each_graph(model_.graph, [&](const Graph& graph) {
      for (const ValueInfo& output : graph.outputs) returned_.emplace(&output.value, output.value);
    });
    redirect_readers();
    Editor editor(model_);
    place_casts(editor, model_.graph);
    editor.finish();
  }

 private:
  bool is_float(ValueId value) const { return value < copies_.size() && is_float_or_half(flow_.types[value].element); }
  bool was_half(ValueId value) const { return flow_.types[value].element == ElementType::kHalf; }

  bool reads_half(std::size_t step, const Port& port) const {
    return port.need == Need::kEither ? copies_[port.value].made_in_half : precision_.wants_half(step, port);
  }

  void find_needs() {
    for (ValueId value = 0; value < copies_.size(); ++value) {
      copies_[value].made_in_half = was_half(value) || precision_.replaces_constant[value];
    }
    for (std::size_t i = 0; i < flow_.steps.size(); ++i) {
      for (const Port& output : flow_.steps[i].outputs) {
        if (precision_.wants_half(i, output)) copies_[output.value].made_in_half = true;
      }
    }
    for (std::size_t i = 0; i < flow_.steps.size(); ++i) {
      for (const Port& input : flow_.steps[i].inputs) {
        Copies& copies = copies_[input.value];
        if (input.need != Need::kNotFloat && reads_half(i, input) != copies.made_in_half) copies.needs_other = true;
      }
    }
  }

  // A copy takes the name of a model output if it can, else the value's own, else that of a Cast that it replaces.
  void name_copies() {
    const auto propose = [&](ValueId name) {
      if (!is_float(name)) return;
      const ValueId origin = flow_.origin[name];
      Copies& copies = copies_[origin];
      const bool is_other = was_half(name) != copies.made_in_half;
      const bool may_move = is_other ? copies.needs_other : was_half(origin) != copies.made_in_half;
      if (copies.of(was_half(name)) != kAbsent) return;
      if (name == origin || (may_move && !model_.values.shares_name(name))) copies.of(was_half(name)) = name;
    };
    for (const ValueInfo& output : model_.graph.outputs) propose(output.value);
    for (ValueId value = 0; value < copies_.size(); ++value) {
      if (!is_float(value) || flow_.origin[value] != value) continue;
      Copies& copies = copies_[value];
      const bool keeps_name = !copies.needs_other || (context_.settings.compat && flow_.constants[value]);
      if (keeps_name && copies.made() == kAbsent && copies.other() != value) {
        copies.of(copies.made_in_half) = value;
      } else {
        propose(value);
      }
    }
    for (ValueId value = 0; value < copies_.size(); ++value) {
      if (flow_.origin[value] != value) propose(value);
    }
    for (ValueId value = 0; value < copies_.size(); ++value) {
      if (!is_float(value) || flow_.origin[value] != value) continue;
      Copies& copies = copies_[value];
      if (copies.made() == kAbsent) copies.of(copies.made_in_half) = invent(value, copies.made_in_half);
      if (copies.needs_other && copies.other() == kAbsent)
        copies.of(!copies.made_in_half) = invent(value, !copies.made_in_half);
    }
  }

  ValueId invent(ValueId like, bool is_half) {
    return model_.values.invent(model_.values.name(like) + (is_half ? "_fp16" : "_fp32"));
  }

  void redirect_readers() {
    for (std::size_t i = 0; i < flow_.steps.size(); ++i) {
      const Step& step = flow_.steps[i];
      for (const Port& input : step.inputs) {
        if (input.need != Need::kNotFloat) *input.place = copies_[input.value].of(reads_half(i, input));
      }
      if (precision_.step_is_half[i]) retype_attributes(*step.node);
    }
  }

  void retype_attributes(Node& node) {
    constexpr auto kHalfNumber = static_cast<std::int64_t>(ElementType::kHalf);
    if (node.is("Cast")) node.set(int_attribute("to", kHalfNumber));
    if (node.is("SequenceEmpty")) node.set(int_attribute("dtype", kHalfNumber));
    if (node.is("ConstantOfShape")) {
      const Attribute* value = node.attribute("value");
      const bool has_value = value != nullptr && !value->tensors.empty() && value->tensors.front()->bytes &&
                             value->tensors.front()->type == ElementType::kFloat;
      constexpr std::array<std::byte, 2> kZero{};
      node.set(tensor_attribute("value", has_value ? to_half(value->tensors.front(), context_)
                                                   : make_tensor(ElementType::kHalf, {1}, kZero)));
    }
  }

  void place_casts(Editor& editor, Graph& graph) {
    const std::vector<const Node*> nodes = editor.nodes_of(graph);
    const Editor::Place start = editor.start_of(graph);
    retype_inputs(editor, start, graph);
    for (Initializer& initializer : graph.initializers) {
      if (precision_.replaces_constant[initializer.value])
        initializer.tensor = precision_.half_tensors[initializer.value];
      initializer.value = define(editor, start, initializer.value);
    }
    for (const Node* node : nodes) {
      if (flow_.origin[node->output()] != node->output()) {
        editor.erase(*node);
        continue;
      }
      for_each_subgraph(Editor::modify(*node), [&](Graph& subgraph) { place_casts(editor, subgraph); });
      if (precision_.replaces_constant[node->output()]) {
        Editor::modify(*node).attributes = {tensor_attribute("value", precision_.half_tensors[node->output()])};
      }
      const Editor::Place after = Editor::after(*node);
      for (std::size_t i = 0; i < node->outputs.size(); ++i) {
        const ValueId made = define(editor, after, node->outputs[i]);
        if (made != node->outputs[i]) editor.set_output(*node, i, made);
      }
    }
    retype_outputs(editor, graph);
    std::erase_if(graph.value_info, [&](const ValueInfo& info) { return flow_.origin[info.value] != info.value; });
    for (ValueInfo& info : graph.value_info) {
      if (info.type && copies_[info.value].in_half == info.value) info.type->element = ElementType::kHalf;
    }
  }

  // An initializer that changes its type stops being an input, except before IR version 4, which has no other kind.
  void retype_inputs(Editor& editor, Editor::Place start, Graph& graph) {
    if (model_.ir_version >= 4) {
      std::erase_if(graph.inputs, [&](const ValueInfo& input) { return precision_.replaces_constant[input.value]; });
    }
    for (ValueInfo& input : graph.inputs) {
      if (input.type && copies_[input.value].made_in_half) input.type->element = ElementType::kHalf;
      input.value = define(editor, start, input.value);
    }
  }

  // A graph must define its own outputs, each once, and those of the model under their old names.
  void retype_outputs(Editor& editor, Graph& graph) {
    const bool is_main = &graph == &model_.graph;
    std::unordered_set<ValueId> copied;
    for (ValueInfo& output : graph.outputs) {
      const ValueId before = returned_.at(&output.value);
      if (!is_float(before)) continue;
      const Copies& copies = copies_[flow_.origin[before]];
      const ValueId copy = output.value;
      const bool is_half = copy == copies.in_half;
      if (output.type) output.type->element = float_type(is_half);
      const bool is_own = (copy == before && copies.home == &graph) || (!is_main && flow_.origin[before] == before);
      if (is_own || (is_main && copy == before)) continue;
      output.value = is_main ? before : invent(before, is_half);
      if (copied.insert(output.value).second)
        editor.insert(editor.end_of(graph), make_node("Identity", {copy}, {output.value}));
    }
  }

  // Inserts the node that gives the value's other copy, if one is needed. Returns the name for its producer to write.
  ValueId define(Editor& editor, Editor::Place place, ValueId value) {
    if (!is_float(value)) return value;
    Copies& copies = copies_[value];
    if (std::exchange(copies.home, &Editor::graph_of(place)) != nullptr || !copies.needs_other) return copies.made();
    if (const TensorPtr& twin = precision_.half_tensors[value]; twin && !copies.made_in_half) {
      editor.insert(place, make_node("Constant", {}, {copies.other()}, {tensor_attribute("value", twin)}));
    } else {
      editor.insert(place, make_cast(copies.made(), copies.other(), float_type(!copies.made_in_half)));
    }
    return copies.made();
  }

  ModelGraph& model_;
  const Flow& flow_;
  const Precision& precision_;
  RewriteContext& context_;
  std::vector<Copies> copies_;
  std::unordered_map<const ValueId*, ValueId> returned_;  // What each output of a graph named at first.
};

}  // namespace
}  // namespace half

void convert_to_half(ModelGraph& model, RewriteContext& context) {
  const half::Flow flow = half::trace_flow(model, context.settings);
  const half::Precision precision = half::choose_precision(flow, context);
  half::Converter(model, flow, precision, context).edit();
  if (!context.settings.compat) half::guard_spelled_norms(model);
}

}  // namespace onnxq
