#include "analyse/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string_view>
#include <unordered_map>

#include "analyse/roles.h"
#include "encode/stored_values.h"
#include "graph/types.h"

namespace onnxq {
namespace {

// A logarithm or a divisor that is kept this far from zero, as in log(1 + x), no longer magnifies small values.
constexpr float kSafeFloor = 1.0F / 16;

enum class Action : std::uint8_t {
  kOther,
  kSum,
  kMultiply,
  kDivide,
  kPower,
  kMagnitude,
  kMonotonic,
  kProduct,
  kRelative,
  kSteep,
};

Action action_of(const Node& node) {
  static const auto kActions = [] {
    std::unordered_map<std::string_view, Action> actions;
    const auto add = [&](Action action, std::initializer_list<std::string_view> op_types) {
      for (const std::string_view op_type : op_types) actions.emplace(op_type, action);
    };
    add(Action::kSum, {"Add", "Mean", "Sub", "Sum"});
    add(Action::kMultiply, {"Mul"});
    add(Action::kDivide, {"Div"});
    add(Action::kPower, {"Pow"});
    add(Action::kMagnitude, {"Abs"});
    add(Action::kMonotonic, {"Clip", "Max", "Min", "Relu", "Sqrt"});
    add(Action::kProduct,
        {"Conv", "ConvTranspose", "Einsum", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"});
    add(Action::kRelative, {"Log", "Reciprocal", "ReduceLogSum"});
    add(Action::kSteep, {"Acos",
                         "Acosh",
                         "Asin",
                         "Atanh",
                         "Ceil",
                         "Cos",
                         "Cosh",
                         "Equal",
                         "Exp",
                         "Expm1",
                         "Floor",
                         "Greater",
                         "GreaterOrEqual",
                         "GridSample",
                         "Less",
                         "LessOrEqual",
                         "Log1p",
                         "Mod",
                         "NonMaxSuppression",
                         "RoiAlign",
                         "Round",
                         "Sin",
                         "Sinh",
                         "Tan"});
    return actions;
  }();
  if (!node.is_standard() && node.domain != kMicrosoftDomain) return Action::kOther;
  const auto found = kActions.find(node.op_type);
  return found == kActions.end() ? Action::kOther : found->second;
}

bool moves(const Node& node, std::size_t input) {
  const Role role = role_of(node, input);
  return role == Role::kMoved || role == Role::kLookup;
}

void add_destinations(Sensitivity& to, const Sensitivity& from) {
  to.is_relative |= from.is_relative;
  to.cancels |= from.cancels;
  to.is_filtered |= from.is_filtered;
  to.is_amplitude |= from.is_amplitude;
  to.is_steep |= from.is_steep;
  to.is_result |= from.is_result;
}

class Tracer {
 public:
  Tracer(const ModelGraph& model, const Usage& usage) : model_(model), usage_(usage), all_(model.values.size()) {}

  std::vector<Sensitivity> trace() && {
    for (ValueId value = 0; value < all_.size(); ++value) all_[value].is_constant = usage_.constant(value) != nullptr;
    for (const ValueInfo& input : model_.graph.inputs) {
      all_[input.value].is_raw = input.type && input.type->element != ElementType::kBool;
    }
    for_each_node(model_.graph, [&](const Node& node) { trace_origins(node); });
    for (const ValueInfo& output : model_.graph.outputs) all_[output.value].is_result = true;
    trace_destinations(model_.graph);
    all_[kAbsent] = {};
    return std::move(all_);
  }

 private:
  std::optional<float> scalar(ValueId value) const {
    const TensorPtr& tensor = usage_.constant(value);
    if (!tensor || !tensor->bytes || !is_float_or_half(tensor->type) || tensor->elements() != 1) return std::nullopt;
    return read_floats(*tensor).front();
  }

  bool squares(const Node& node) const {
    return (node.is("Mul") && node.input(0) == node.input(1)) || (node.is("Pow") && all_[node.input(1)].is_constant);
  }

  bool scales(const Node& node) const {
    return all_[node.input(1)].is_constant || (node.is("Mul") && all_[node.input(0)].is_constant);
  }

  void trace_origins(const Node& node) {
    if (node.inputs.empty()) return;
    const Action action = action_of(node);
    const bool is_linear =
        action == Action::kSum || ((action == Action::kMultiply || action == Action::kDivide) && scales(node));
    Sensitivity result{.is_constant = !node.is("If") && !node.is("Loop") && !node.is("Scan")};
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.inputs[index] == kAbsent) continue;
      const Sensitivity& input = all_[node.inputs[index]];
      result.is_constant &= input.is_constant;
      const bool is_moved = moves(node, index) || node.is("Cast");
      if (!is_moved && !is_linear) continue;
      result.is_raw |= input.is_raw;
      result.is_square |= input.is_square;
      result.is_squared_length |= input.is_squared_length;
    }
    if (squares(node)) {
      const Node* source = usage_.producer(node.input(0));
      result.is_square = true;
      result.is_squared_length = source != nullptr && source->is("ReduceL2");
    }
    result.is_squared_length |= node.is("ReduceSumSquare") || (node.is("ReduceSum") && all_[node.input(0)].is_square);
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) all_[output] = result;
    }
  }

  // Backwards, so that all the readers of a value have been seen before the node that makes it.
  void trace_destinations(const Graph& graph) {
    for (const Node& node : std::views::reverse(graph.nodes)) {
      Sensitivity result;
      for (const ValueId output : node.outputs) {
        if (output != kAbsent) add_destinations(result, all_[output]);
      }
      for_each_subgraph(node, [&](const Graph& subgraph) { trace_subgraph(node, subgraph); });
      const Action action = action_of(node);
      const bool has_length = std::ranges::any_of(
          node.inputs, [&](ValueId input) { return input != kAbsent && all_[input].is_squared_length; });
      if (action == Action::kSum || action == Action::kProduct) result.cancels |= has_length;
      if (result.is_relative && has_safe_floor(node, action)) {
        result.is_relative = false;
        result.is_steep = true;
      }
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        add_destinations(all_[node.inputs[index]], moves(node, index) ? result : passed(node, action, index, result));
      }
    }
  }

  void trace_subgraph(const Node& node, const Graph& subgraph) {
    const auto layout = loop_layout(node, model_.opset());
    const std::size_t first_output = layout ? layout->first_body_output : 0;
    for (std::size_t index = first_output; index < subgraph.outputs.size(); ++index) {
      const ValueId outer = node.output(index - first_output);
      if (outer != kAbsent) add_destinations(all_[subgraph.outputs[index].value], all_[outer]);
    }
    trace_destinations(subgraph);
    for (std::size_t index = 0; layout && layout->first_input + index < node.inputs.size(); ++index) {
      add_destinations(all_[node.inputs[layout->first_input + index]],
                       all_[subgraph.inputs[layout->first_body_input + index].value]);
    }
  }

  bool has_safe_floor(const Node& node, Action action) const {
    const auto is_safe = [&](ValueId value) { return std::abs(scalar(value).value_or(0)) >= kSafeFloor; };
    if (node.is("Clip")) return scalar(node.input(1)).value_or(node.float_or("min", 0)) >= kSafeFloor;
    return (action == Action::kSum || node.is("Max")) && std::ranges::any_of(node.inputs, is_safe);
  }

  // Where an input that is not merely moved goes, given where the node's results go.
  Sensitivity passed(const Node& node, Action action, std::size_t input, Sensitivity result) const {
    switch (action) {
      case Action::kSum:
        return result;
      case Action::kMultiply:
        return squares(node) ? through_magnitude(result) : result;
      case Action::kDivide:
        // A division by a root is a norm that is spelled out.
        if (const Node* root = usage_.producer(node.input(1)); root != nullptr && root->is("Sqrt") && !scales(node))
          result.is_result = false;
        return input == 0 ? result : Sensitivity{.is_relative = true};
      case Action::kPower:
        if (input != 0) return {.is_steep = true};
        return scalar(node.input(1)).value_or(0) < 0 ? Sensitivity{.is_relative = true} : through_magnitude(result);
      case Action::kMagnitude:
        return through_magnitude(result);
      case Action::kMonotonic:
        result.cancels = false;
        return result;
      case Action::kProduct:
        return input < 2 ? through_product(node, input, result) : result;
      case Action::kRelative:
        return {.is_relative = input == 0};
      case Action::kSteep:
        // The image that is sampled is not a position.
        return {.is_steep = input != 0 || !(node.is("GridSample") || node.is("RoiAlign"))};
      case Action::kOther:
        break;
    }
    return {.is_steep = node.is("Cast")};
  }

  static Sensitivity through_magnitude(Sensitivity result) {
    result.is_amplitude |= result.is_filtered;
    result.is_filtered = false;
    result.cancels = false;
    return result;
  }

  Sensitivity through_product(const Node& node, std::size_t input, const Sensitivity& result) const {
    if (all_[node.input(input)].is_constant) {
      return {.is_relative = result.is_relative || result.is_amplitude, .cancels = result.cancels};
    }
    return {.is_filtered = result.is_relative && all_[node.input(1 - input)].is_constant};
  }

  const ModelGraph& model_;
  const Usage& usage_;
  std::vector<Sensitivity> all_;
};

}  // namespace

std::vector<Sensitivity> find_sensitivities(const ModelGraph& model, const Usage& usage) {
  return Tracer(model, usage).trace();
}

bool sums_products(const Node& node) { return action_of(node) == Action::kProduct; }

}  // namespace onnxq
