#include "lower/half/fusions.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "graph/editor.h"
#include "graph/usage.h"

namespace onnxq::half {
namespace {

bool moves_batch_axis(const Node& transpose) {
  const Attribute* order = transpose.attribute("perm");
  return order != nullptr && order->ints.size() > 2 && order->ints.front() != 0;
}

// Whether the optimiser may remove the node, or fold it into a MatMul or a Transpose.
bool may_vanish(const Flow& flow, const Step& step) {
  const Node& node = *step.node;
  if (node.is("Transpose") || node.is("Identity") || node.is("Dropout")) return true;
  const auto is_scalar = [&](const Port& input) {
    return flow.constants[input.value] && flow.constants[input.value]->elements() == 1;
  };
  return (node.is("Mul") || node.is("Div") || node.is("Add") || node.is("Sub")) &&
         std::ranges::any_of(step.inputs, is_scalar);
}

template <typename Holds>
bool any_reader(const Usage& usage, ValueId value, const Holds& holds) {
  return value != kAbsent &&
         std::ranges::any_of(usage.readers(value), [&](const Use& use) { return holds(*use.node); });
}

// A float16 model's norm may return to float16 before its gain. That one must be fused with both of its Casts.
bool is_cast_before_gain(const Usage& usage, const Node& centring) {
  const auto applies_gain = [&](const Node& node) {
    return node.is("Mul") && (usage.constant(node.input(0)) || usage.constant(node.input(1)));
  };
  return any_reader(usage, centring.output(), [&](const Node& division) {
    return division.is("Div") && any_reader(usage, division.output(), [&](const Node& cast) {
             return cast.is("Cast") && any_reader(usage, cast.output(), applies_gain);
           });
  });
}

// Whether the value is the x of x - ReduceMean(x).
bool is_centred(const Usage& usage, ValueId value) {
  return std::ranges::any_of(usage.readers(value), [&](const Use& use) {
    if (!use.node->is("Sub") || use.input != 0) return false;
    const Node* mean = usage.producer(use.node->input(1));
    return mean != nullptr && mean->is("ReduceMean") && mean->input(0) == value &&
           !is_cast_before_gain(usage, *use.node);
  });
}

}  // namespace

std::vector<bool> find_batch_transposes(const Flow& flow) {
  std::vector<bool> reaches_product(flow.types.size());
  for (const Step& step : std::views::reverse(flow.steps)) {
    if (step.node == nullptr || step.outputs.empty()) continue;
    const bool is_product = step.node->is("MatMul") || step.node->is_microsoft("FusedMatMul");
    if (!is_product && !(reaches_product[step.outputs[0].value] && may_vanish(flow, step))) continue;
    for (const Port& input : step.inputs) reaches_product[input.value] = true;
  }

  // The Transposes that follow one count too, since the optimiser merges them with it.
  std::vector<bool> found(flow.steps.size());
  std::vector<bool> is_transposed(flow.types.size());
  for (std::size_t index = 0; index < found.size(); ++index) {
    const Step& step = flow.steps[index];
    if (step.node == nullptr || step.outputs.empty() || !reaches_product[step.outputs[0].value]) continue;
    if (!may_vanish(flow, step) || step.inputs.empty()) continue;
    const bool follows =
        std::ranges::any_of(step.inputs, [&](const Port& input) { return is_transposed[input.value]; });
    const bool is_transpose = step.node->is("Transpose") && !flow.constants[step.inputs[0].value];
    found[index] = is_transpose && (follows || moves_batch_axis(*step.node));
    is_transposed[step.outputs[0].value] = follows || found[index];
  }
  return found;
}

void guard_spelled_norms(ModelGraph& model) {
  std::vector<ValueId> exposed;
  {
    const Usage usage(model);
    for_each_node(model.graph, [&](const Node& node) {
      const bool widens = node.is("Cast") && node.int_or("to", 0) == static_cast<std::int64_t>(ElementType::kFloat);
      if (widens && node.output() != kAbsent && is_centred(usage, node.output())) exposed.push_back(node.output());
    });
  }
  if (exposed.empty()) return;
  Editor editor(model);
  for (const ValueId result : exposed) {
    const Node& cast = *editor.producer(result);
    const std::string name = model.values.name(result);
    const ValueId widened = editor.new_value(name + "_unguarded");
    const ValueId shape = editor.new_value(name + "_shape");
    const Editor::Place place = Editor::after(cast);
    editor.set_output(cast, 0, widened);
    editor.insert(place, make_node("Shape", {widened}, {shape}));
    editor.insert(place, make_node("Reshape", {widened, shape}, {result}));
  }
  editor.finish();
}

}  // namespace onnxq::half
