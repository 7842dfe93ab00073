#include "lower/half/flow.h"

#include <numeric>
#include <ranges>
#include <utility>

#include "graph/constants.h"
#include "graph/operators.h"
#include "lower/half/long_sums.h"

namespace onnxq::half {
namespace {

// Whether the node's first input could be any float type without changing the type of its result.
bool reads_either_type(const Node& node) {
  if (node.is("RandomNormalLike") || node.is("RandomUniformLike")) return node.attribute("dtype") != nullptr;
  return node.is("Shape") || node.is("Size") || node.is("Cast");
}

class Tracer {
 public:
  Tracer(ModelGraph& model, const Settings& settings) : model_(model), operators_(model), settings_(settings) {
    const std::size_t count = model.values.size();
    flow_.types = infer_types(model);
    flow_.is_long_sum = settings.compat ? std::vector<bool>(count) : find_long_sums(model, flow_.types);
    flow_.origin.resize(count);
    std::iota(flow_.origin.begin(), flow_.origin.end(), kAbsent);
    flow_.producer.resize(count, kNoStep);
    flow_.constants.resize(count);
    flow_.initializer_of.resize(count);
    flow_.is_model_input.resize(count);
  }

  Flow trace() {
    for (const ValueInfo& input : model_.graph.inputs) flow_.is_model_input[input.value] = true;
    trace(model_.graph);
    begin(nullptr, Effect::kFloatOnly);
    for (ValueInfo& output : model_.graph.outputs) read(output.value, Need::kFloat);

    const std::span<const Port> ports = flow_.ports;
    for (std::size_t i = 0, first = 0; i < counts_.size(); first += counts_[i].inputs + counts_[i].outputs, ++i) {
      flow_.steps[i].inputs = ports.subspan(first, counts_[i].inputs);
      flow_.steps[i].outputs = ports.subspan(first + counts_[i].inputs, counts_[i].outputs);
    }
    return std::move(flow_);
  }

 private:
  struct Counts {
    std::size_t inputs = 0;
    std::size_t outputs = 0;
  };

  void trace(Graph& graph) {
    const Graph* outer = std::exchange(graph_, &graph);
    const Graph* beyond = std::exchange(outer_, outer);
    for (const Initializer& initializer : graph.initializers) {
      const bool is_input = flow_.is_model_input[initializer.value];
      if (is_input && !settings_.compat) continue;
      flow_.constants[initializer.value] = initializer.tensor;
      flow_.initializer_of[initializer.value] = &graph;
      flow_.is_model_input[initializer.value] = false;
    }
    if (outer != nullptr) {
      for (const ValueInfo& input : graph.inputs) flow_.constants[input.value] = nullptr;
    }
    const Node* const blocked_around = blocked_by_;
    for (Node& node : graph.nodes) {
      const bool is_blocked = settings_.blocks(node.op_type) || settings_.nodes.excluded_names.contains(node.name) ||
                              (settings_.compat && script_blocks(node));
      if (is_blocked && blocked_around == nullptr) blocked_by_ = &node;
      trace(node);
      blocked_by_ = blocked_around;
    }
    graph_ = outer;
    outer_ = beyond;
  }

  void trace(Node& node) {
    if (node.is("CastLike") && node.inputs.size() == 2 && flow_.types[node.inputs[1]].is_known()) {
      node.op_type = "Cast";
      node.set(int_attribute("to", static_cast<std::int64_t>(flow_.types[node.inputs[1]].element)));
      node.inputs.pop_back();
    }
    if (node.is("Cast") && node.outputs.size() == 1 && is_float_tensor(node.input(0)) &&
        is_float_tensor(node.output())) {
      flow_.origin[node.output()] = flow_.origin[node.input(0)];
    } else if (node.is("Constant") && node.output() != kAbsent) {
      flow_.constants[node.output()] = constant_node_tensor(node);
      for (ValueId& input : node.inputs) trace_control(node, input);
    } else if (is_sound_if(node)) {
      trace_if(node);
    } else if (const auto layout = loop_layout(node, operators_.opset())) {
      for_each_subgraph(node, [&](Graph& body) { trace_loop(node, body, *layout); });
    } else {
      trace_plain(node);
    }
  }

  void trace_plain(Node& node) {
    for_each_subgraph(node, [&](Graph& subgraph) {
      trace(subgraph);
      begin(&node, Effect::kFloatOnly);
      for (ValueInfo& output : subgraph.outputs) read(output.value, Need::kFloat);
    });
    const Signature signature = operators_.signature(node);
    const auto need_of = [](Slot slot) { return slot.takes_half() ? Need::kOfStep : Need::kFloat; };
    begin(&node, effect_of(node));
    flow_.steps.back().must_stay = node.is_microsoft("MatMulNBits") && !has_half_kernel(node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      read(node.inputs[i], i == 0 && reads_either_type(node) ? Need::kEither : need_of(signature.input(i)));
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) write(node.outputs[i], need_of(signature.output(i)));
  }

  // No valid model has a float here. If one does, it must still find its value once the Casts have been replaced.
  void trace_control(Node& node, ValueId& place) {
    if (!is_float_tensor(place)) return;
    begin(&node, Effect::kFloatOnly);
    read(place, Need::kFloat);
  }

  void trace_if(Node& node) {
    for (ValueId& input : node.inputs) trace_control(node, input);
    for_each_subgraph(node, [&](Graph& branch) { trace(branch); });
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      begin(&node, Effect::kMove);
      for_each_subgraph(node, [&](Graph& branch) { read(branch.outputs[i].value, Need::kOfStep); });
      write(node.outputs[i], Need::kOfStep);
    }
  }

  void trace_loop(Node& node, Graph& body, const LoopLayout& layout) {
    flow_.has_loops = true;
    for (ValueId& input : node.inputs | std::views::take(layout.first_input)) trace_control(node, input);
    std::vector<std::size_t> returns;
    for (std::size_t i = 0; layout.first_input + i < node.inputs.size(); ++i) {
      const bool is_state = i < layout.states;
      begin(&node, is_state ? Effect::kState : Effect::kMove);
      read(node.inputs[layout.first_input + i], Need::kOfStep);
      if (is_state) {
        returns.push_back(flow_.ports.size());
        read(body.outputs[layout.first_body_output + i].value, Need::kOfStep);
      }
      write(body.inputs[layout.first_body_input + i].value, Need::kOfStep);
      if (is_state) write(node.outputs[i], Need::kOfStep);
    }
    trace(body);
    for (ValueInfo& output : body.outputs | std::views::take(layout.first_body_output))
      trace_control(node, output.value);
    // Only now is it known what the body's outputs are casts of.
    for (const std::size_t port : returns) flow_.ports[port].value = flow_.origin[flow_.ports[port].value];
    for (std::size_t i = layout.states; i < node.outputs.size(); ++i) {
      begin(&node, Effect::kMove);
      read(body.outputs[layout.first_body_output + i].value, Need::kOfStep);
      write(node.outputs[i], Need::kOfStep);
    }
  }

  // ONNX Runtime packs the weight of a MatMulNBits if it finds it in the same graph or the next one out. In 1.20.1, the
  // float16 kernel gives NaN for any other. In 1.26 and 1.27 it refuses 2-bit codes.
  bool has_half_kernel(const Node& product) const {
    const Graph* home = flow_.initializer_of[product.input(1)];
    return home != nullptr && (home == graph_ || home == outer_) && product.int_or("bits", 4) != 2;
  }

  bool is_float_tensor(ValueId value) const {
    return is_float_or_half(flow_.types[value].element) && flow_.types[value].nesting == 0;
  }

  void begin(Node* node, Effect effect) {
    flow_.steps.push_back({.node = node, .graph = graph_, .blocked_by = blocked_by_, .effect = effect});
    counts_.emplace_back();
  }

  void read(ValueId& place, Need if_float32) {
    add_port(place, if_float32);
    ++counts_.back().inputs;
  }

  void write(ValueId& place, Need if_float32) {
    add_port(place, if_float32);
    ++counts_.back().outputs;
    if (place != kAbsent) flow_.producer[place] = static_cast<std::uint32_t>(flow_.steps.size() - 1);
  }

  void add_port(ValueId& place, Need if_float32) {
    const InferredType type = flow_.types[place];
    Need need = Need::kNotFloat;
    if (type.element == ElementType::kFloat) need = if_float32;
    if (type.element == ElementType::kHalf) need = Need::kHalf;
    if (place != kAbsent && !type.is_known() && if_float32 == Need::kOfStep) flow_.steps.back().must_stay = true;
    flow_.ports.push_back({&place, flow_.origin[place], need});
  }

  ModelGraph& model_;
  Operators operators_;
  const Settings& settings_;
  const Node* blocked_by_ = nullptr;
  const Graph* graph_ = nullptr;
  const Graph* outer_ = nullptr;
  Flow flow_;
  std::vector<Counts> counts_;
};

}  // namespace

Flow trace_flow(ModelGraph& model, const Settings& settings) { return Tracer(model, settings).trace(); }

}  // namespace onnxq::half
