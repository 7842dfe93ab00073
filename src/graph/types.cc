#include "graph/types.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "graph/operators.h"
#include "graph/raised.h"

namespace onnxq {
namespace {

InferredType declared_type(const ValueType& type) {
  using enum ValueType::Container;
  const bool plain = std::ranges::all_of(type.containers, [](auto c) { return c == kSequence || c == kOptional; });
  if (!plain || type.containers.size() > 2) return {};
  return {type.element, static_cast<std::uint8_t>(type.containers.size())};
}

InferredType numbered_type(std::int64_t number) {
  return number > 0 && number < 256 ? InferredType{static_cast<ElementType>(number)} : InferredType{};
}

InferredType wrapped(InferredType type) { return {type.element, static_cast<std::uint8_t>(type.nesting + 1)}; }

InferredType unwrapped(InferredType type) {
  return {type.element, static_cast<std::uint8_t>(std::max(type.nesting - 1, 0))};
}

// The type of a Constant's or a ConstantOfShape's value.
InferredType value_type(const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.tensors.empty()) return {attribute.tensors.front()->type};
    if (attribute.name.starts_with("value_float")) return {ElementType::kFloat};
    if (attribute.name.starts_with("value_int")) return {ElementType::kInt64};
    if (attribute.name.starts_with("value_string")) return {ElementType::kString};
  }
  return {};
}

// Operators whose output has the type that an attribute names. Without it, that of an input, or else `fallback`.
struct TypedByAttribute {
  std::string_view op_type;
  std::string_view attribute;
  int like_input = -1;
  ElementType fallback = ElementType::kFloat;
};

constexpr auto kTypedByAttribute = std::to_array<TypedByAttribute>({
    {"Bernoulli", "dtype", 0},
    {"BitCast", "to", -1, ElementType::kUndefined},
    {"BlackmanWindow", "output_datatype"},
    {"Cast", "to", -1, ElementType::kUndefined},
    {"DequantizeLinear", "output_dtype", 1},
    {"EyeLike", "dtype", 0},
    {"HammingWindow", "output_datatype"},
    {"HannWindow", "output_datatype"},
    {"MelWeightMatrix", "output_datatype"},
    {"Multinomial", "dtype", -1, ElementType::kInt32},
    {"QuantizeLinear", "output_dtype", 2, ElementType::kUint8},
    {"RandomNormal", "dtype"},
    {"RandomNormalLike", "dtype", 0},
    {"RandomUniform", "dtype"},
    {"RandomUniformLike", "dtype", 0},
});

class Inference {
 public:
  Inference(const ModelGraph& model, std::vector<InferredType>& types) : operators_(model), types_(types) {}

  void infer(const Graph& graph) {
    for (const auto* infos : {&graph.value_info, &graph.outputs, &graph.inputs}) {
      for (const ValueInfo& info : *infos) {
        if (info.type && !types_[info.value].is_known()) set(info.value, declared_type(*info.type));
      }
    }
    for (const Initializer& initializer : graph.initializers) set(initializer.value, {initializer.tensor->type});
    for (const Node& node : graph.nodes) infer(node);
  }

  void infer_outputs(const Node& node) {
    const Signature signature = operators_.signature(node);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Slot slot = signature.output(i);
      InferredType type = slot.is_variable() ? bound_type(node, signature, slot) : InferredType{slot.fixed_type()};
      if (!type.is_known() && slot.is_variable() && node.is_standard()) type = unbound_type(node, i);
      set(node.outputs[i], node.domain == raised::kDomain ? types_[node.input(0)] : type);
    }
  }

 private:
  void set(ValueId value, InferredType type) {
    if (value != kAbsent && type.is_known()) types_[value] = type;
  }

  void infer(const Node& node) {
    if (const auto layout = loop_layout(node, operators_.opset())) {
      for_each_subgraph(node, [&](const Graph& body) { infer_loop(node, body, *layout); });
      return;
    }
    const bool is_if = is_sound_if(node);
    for_each_subgraph(node, [&](const Graph& subgraph) {
      infer(subgraph);
      for (std::size_t i = 0; is_if && i < node.outputs.size(); ++i) {
        set(node.outputs[i], types_[subgraph.outputs[i].value]);
      }
    });
    infer_outputs(node);
  }

  void infer_loop(const Node& node, const Graph& body, const LoopLayout& layout) {
    if (node.is("Loop")) {
      set(body.inputs[0].value, {ElementType::kInt64});
      set(body.inputs[1].value, {ElementType::kBool});
    }
    for (std::size_t i = 0; layout.first_input + i < node.inputs.size(); ++i) {
      set(body.inputs[layout.first_body_input + i].value, types_[node.inputs[layout.first_input + i]]);
    }
    infer(body);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      set(node.outputs[i], types_[body.outputs[layout.first_body_output + i].value]);
    }
  }

  InferredType bound_type(const Node& node, const Signature& signature, Slot variable) const {
    // Past the last slot, inputs only repeat it. Looking at a few keeps a node of many inputs and outputs cheap.
    const std::size_t count = std::min(node.inputs.size(), signature.inputs.size() + 8);
    for (std::size_t i = 0; i < count; ++i) {
      if (signature.input(i) == variable && types_[node.inputs[i]].is_known()) return types_[node.inputs[i]];
    }
    return {};
  }

  // For an output whose variable no input shares.
  InferredType unbound_type(const Node& node, std::size_t output) const {
    const std::string_view op = node.op_type;
    if (output > 0) return op == "LayerNormalization" ? numbered_type(node.int_or("stash_type", 1)) : InferredType{};
    if (op == "Constant") return value_type(node);
    if (op == "ConstantOfShape") return node.attributes.empty() ? InferredType{ElementType::kFloat} : value_type(node);
    if (op == "SequenceEmpty") return wrapped(numbered_type(node.int_or("dtype", 1)));

    const InferredType first = types_[node.input(0)];
    if (op == "SequenceConstruct" || op == "SplitToSequence") return wrapped(first);
    if (op == "SequenceAt" || op == "ConcatFromSequence" || op == "OptionalGetElement") return unwrapped(first);
    if (op == "Optional") {
      const Attribute* type = node.attribute("type");
      return wrapped(type != nullptr && !type->types.empty() ? declared_type(type->types.front()) : first);
    }

    const auto rule = std::ranges::find(kTypedByAttribute, op, &TypedByAttribute::op_type);
    if (rule == kTypedByAttribute.end()) return {};
    if (const std::int64_t number = node.int_or(rule->attribute, 0); number != 0) return numbered_type(number);
    const ValueId like = rule->like_input < 0 ? kAbsent : node.input(static_cast<std::size_t>(rule->like_input));
    return like != kAbsent ? types_[like] : InferredType{rule->fallback};
  }

  Operators operators_;
  std::vector<InferredType>& types_;
};

std::vector<const Graph*> subgraphs_of(const Node& node) {
  std::vector<const Graph*> subgraphs;
  for_each_subgraph(node, [&](const Graph& subgraph) { subgraphs.push_back(&subgraph); });
  return subgraphs;
}

}  // namespace

std::vector<InferredType> infer_types(const ModelGraph& model) {
  std::vector<InferredType> types(model.values.size());
  Inference(model, types).infer(model.graph);
  return types;
}

void infer_output_types(const ModelGraph& model, const Node& node, std::vector<InferredType>& types) {
  Inference(model, types).infer_outputs(node);
}

std::optional<LoopLayout> loop_layout(const Node& node, std::int64_t opset) {
  LoopLayout layout;
  std::int64_t scanned = 0;
  if (node.is("Loop")) {
    layout = {.first_input = 2, .first_body_input = 2, .first_body_output = 1};
  } else if (node.is("Scan")) {
    layout.first_input = opset < 9 ? 1 : 0;
    scanned = node.int_or("num_scan_inputs", 0);
  } else {
    return std::nullopt;
  }
  const std::vector<const Graph*> bodies = subgraphs_of(node);
  if (bodies.size() != 1) return std::nullopt;
  const std::size_t passed = std::max(node.inputs.size(), layout.first_input) - layout.first_input;
  if (scanned < 0 || std::cmp_greater(scanned, passed)) return std::nullopt;
  layout.states = passed - static_cast<std::size_t>(scanned);
  const bool agrees = bodies[0]->inputs.size() == layout.first_body_input + passed &&
                      bodies[0]->outputs.size() == layout.first_body_output + node.outputs.size() &&
                      node.outputs.size() >= layout.states;
  return agrees ? std::optional(layout) : std::nullopt;
}

bool is_sound_if(const Node& node) {
  if (!node.is("If")) return false;
  const std::vector<const Graph*> branches = subgraphs_of(node);
  return branches.size() == 2 && std::ranges::all_of(branches, [&](const Graph* branch) {
           return branch->outputs.size() == node.outputs.size();
         });
}

}  // namespace onnxq
