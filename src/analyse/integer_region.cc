#include "analyse/integer_region.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "graph/constants.h"

namespace onnxq {
namespace {

struct Operator {
  std::string_view op_type;
  bool keeps_range;
};

constexpr auto kOperators = std::to_array<Operator>({
    {"Add", false},
    {"Mul", false},
    {"Concat", false},
    {"Sigmoid", false},
    {"LeakyRelu", false},
    {"AveragePool", false},
    {"GlobalAveragePool", false},
    {"MaxPool", true},
    {"Reshape", true},
    {"Transpose", true},
    {"Resize", true},
    {"Split", true},
});

// The only reader of a value, if it takes it as its first input and has one result.
const Node* sole_reader(const Usage& usage, ValueId value) {
  const std::span<const Use> uses = usage.readers(value);
  if (usage.is_output(value) || uses.size() != 1 || uses[0].input != 0) return nullptr;
  const Node* node = uses[0].node;
  return !usage.is_in_subgraph(*node) && node->outputs.size() == 1 && node->output() != kAbsent ? node : nullptr;
}

bool is_foldable_norm(const Usage& usage, const Node* node, std::int64_t channels) {
  return node != nullptr && node->is("BatchNormalization") && node->inputs.size() == 5 &&
         node->int_or("training_mode", 0) == 0 &&
         std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                     [&](ValueId input) { return is_float_vector(usage.constant(input), channels); });
}

ValueId after_clamp(const Usage& usage, ValueId value) {
  const Node* next = sole_reader(usage, value);
  return next != nullptr && (next->is("Relu") || next->is("Clip")) ? next->output() : value;
}

std::optional<IntegerNode> as_unweighted_node(const Usage& usage, const Node& node) {
  const auto known = std::ranges::find(kOperators, node.op_type, &Operator::op_type);
  if (known == kOperators.end() || !node.is_standard() || node.inputs.empty() || node.outputs.empty() ||
      (node.outputs.size() > 1 && !node.is("Split")) || std::ranges::count(node.outputs, kAbsent) > 0) {
    return std::nullopt;
  }
  const Attribute* mode = node.attribute("mode");
  if (mode != nullptr && mode->strings != std::vector<std::string>{"nearest"}) return std::nullopt;
  return IntegerNode{.node = &node,
                     .output = known->keeps_range ? node.output() : after_clamp(usage, node.output()),
                     .keeps_range = known->keeps_range};
}

}  // namespace

std::span<const ValueId> IntegerNode::inputs() const {
  return std::span(node->inputs).first(weight || keeps_range ? 1 : node->inputs.size());
}

std::span<const ValueId> IntegerNode::outputs() const {
  if (keeps_range) return node->outputs;
  return {&output, output == kAbsent ? 0U : 1U};
}

std::optional<IntegerNode> as_weighted_node(const Usage& usage, const Node& node, bool products) {
  const bool is_product = node.is("MatMul") || node.is("Gemm");
  if (!(node.is("Conv") || (products && is_product)) || usage.is_in_subgraph(node) || node.output() == kAbsent ||
      node.input(0) == kAbsent || usage.constant(node.input(0))) {
    return std::nullopt;
  }
  const TensorPtr& weight = usage.constant(node.input(1));
  if (!weight || !weight->bytes || weight->type != ElementType::kFloat || weight->elements() == 0 ||
      (is_product ? weight->rank() != 2 : weight->rank() < 3)) {
    return std::nullopt;
  }
  if (node.int_or("transA", 0) != 0 || node.float_or("alpha", 1) != 1 || node.float_or("beta", 1) != 1)
    return std::nullopt;

  const bool by_rows = !is_product || node.int_or("transB", 0) != 0;
  const std::int64_t channels = weight->dims[by_rows ? 0 : 1];
  IntegerNode result{.node = &node,
                     .weight = weight,
                     .channels = {weight->dims.front(), by_rows ? Axis::kRows : Axis::kColumns},
                     .bias = usage.constant(node.input(2))};
  if (node.input(2) != kAbsent && !is_float_vector(result.bias, channels)) return std::nullopt;
  if (is_product) return result;

  if (const Node* next = sole_reader(usage, node.output()); is_foldable_norm(usage, next, channels)) result.norm = next;
  result.output = after_clamp(usage, (result.norm != nullptr ? *result.norm : node).output());
  return result;
}

std::vector<IntegerNode> find_integer_region(const Graph& graph, const Usage& usage,
                                             const std::vector<IntegerNode>& weighted,
                                             const std::function<bool(const IntegerNode&)>& allows) {
  std::unordered_map<const Node*, const IntegerNode*> given;
  std::unordered_set<ValueId> available;
  for (const IntegerNode& member : weighted) {
    given[member.node] = &member;
    available.insert(member.inputs().front());
  }

  std::vector<IntegerNode> reached;
  for (const Node& node : graph.nodes) {
    const auto found = given.find(&node);
    const std::optional<IntegerNode> member = found != given.end() ? *found->second : as_unweighted_node(usage, node);
    if (!member) continue;
    const auto is_available = [&](ValueId input) { return available.contains(input); };
    if (!member->weight && !(std::ranges::all_of(member->inputs(), is_available) && allows(*member))) continue;
    available.insert(member->outputs().begin(), member->outputs().end());
    reached.push_back(*member);
  }

  // What follows the last weight is better left in float.
  std::unordered_set<ValueId> needed;
  std::vector<IntegerNode> region;
  for (const IntegerNode& member : std::views::reverse(reached)) {
    const auto is_needed = [&](ValueId output) { return needed.contains(output); };
    if (!member.weight && std::ranges::none_of(member.outputs(), is_needed)) continue;
    needed.insert(member.inputs().begin(), member.inputs().end());
    region.push_back(member);
  }
  std::ranges::reverse(region);
  return region;
}

}  // namespace onnxq
