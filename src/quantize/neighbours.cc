#include "quantize/neighbours.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace onnxq {
namespace {

// Two would gain nothing, and WebGPU binds only a few results to one Split.
constexpr std::size_t kFewestJoined = 3;
constexpr std::size_t kMostJoined = 4;
constexpr std::int64_t kOpsetWithNegativeAxes = 11;

// Whether the weight is a float32 matrix, and all of its readers become quantized products.
bool is_only_multiplied(const AnalysedModel& analysed, const Plan& plan, std::size_t index) {
  const Weight& weight = analysed.weights[index];
  const Scheme& scheme = plan.decisions[index].scheme;
  const bool has_operator =
      (scheme.is_eight_bit() || scheme.is_blocks() || scheme.is_bnb4()) && !scheme.weight_only && !scheme.is_static;
  const auto is_product = [&](const Reader& reader) {
    return reader.role == Role::kProduct && reader.channels == weight.channels && reader.node->int_or("transA", 0) == 0;
  };
  return has_operator && weight.tensor->type == ElementType::kFloat && weight.tensor->rank() == 2 &&
         !analysed.hazard_of(weight).has_uneven_input && !weight.readers.empty() &&
         std::ranges::all_of(weight.readers, is_product);
}

// Natively a product adds its bias for nothing, but not through a Split.
bool has_bias(const Usage& usage, const Node& product) {
  return std::ranges::any_of(usage.readers(product.output()), [](const Use& use) { return use.node->is("Add"); });
}

// Directly, or through one Transpose.
bool is_read_by_products_alone(const Usage& usage, const Weight& weight) {
  const bool is_turned = weight.channels.axis == Axis::kRows;
  if (weight.aliases.size() != (is_turned ? 1U : 0U)) return false;
  if (is_turned && usage.readers(weight.value).size() != 1) return false;
  return usage.readers(is_turned ? weight.aliases.front() : weight.value).size() == weight.readers.size();
}

std::string unrefined_text(Scheme scheme) {
  scheme.refined = 0;
  return scheme_text(scheme);
}

bool are_alike(const Balance& a, const Balance& b) {
  const bool has_same_importance =
      a.importance && b.importance ? *a.importance == *b.importance : a.importance == b.importance;
  return a.factors == b.factors && has_same_importance && a.hessian == b.hessian;
}

}  // namespace

std::vector<Handover> find_handovers(const AnalysedModel& analysed, const Plan& plan) {
  std::unordered_map<const Node*, std::size_t> weight_of;
  for (std::size_t index = 0; index < analysed.weights.size(); ++index) {
    if (!is_only_multiplied(analysed, plan, index) || plan.decisions[index].scheme.per_tensor) continue;
    for (const Reader& reader : analysed.weights[index].readers) weight_of[reader.node] = index;
  }
  const auto is_pinned = [&](const Use& use) {
    return plan.pinned.contains(analysed.usage.constant(use.node->input(use.input))->bytes.get());
  };

  std::vector<Handover> found;
  for (std::size_t index = 0; index < analysed.weights.size(); ++index) {
    if (!plan.decisions[index].scheme.balanced || !is_only_multiplied(analysed, plan, index)) continue;
    const Weight& second = analysed.weights[index];
    Handover handover{.second = index};
    for (const Reader& reader : second.readers) {
      const auto fold = find_product_fold(analysed.usage, reader.node->input(0), second.depth());
      if (!fold || !weight_of.contains(fold->product) || (fold->bias && is_pinned(*fold->bias))) break;
      if (handover.folds.empty()) handover.first = weight_of.at(fold->product);
      if (weight_of.at(fold->product) == handover.first) handover.folds.push_back(*fold);
    }
    const Weight& first = analysed.weights[handover.first];
    if (handover.folds.size() == second.readers.size() && handover.folds.size() == first.readers.size() &&
        first.channel_count() == second.depth())
      found.push_back(std::move(handover));
  }
  return found;
}

std::vector<std::vector<std::size_t>> find_joinable(const AnalysedModel& analysed, const Plan& plan,
                                                    Balancer& balancer) {
  if (analysed.model.opset() < kOpsetWithNegativeAxes) return {};
  std::unordered_map<const Node*, const Graph*> graph_of;
  for_each_graph(analysed.model.graph, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.is("MatMul") && node.output() != kAbsent) graph_of[&node] = &graph;
    }
  });
  std::map<std::vector<ValueId>, std::vector<std::size_t>> by_inputs;
  for (std::size_t index = 0; index < analysed.weights.size(); ++index) {
    const Weight& weight = analysed.weights[index];
    if (!plan.decisions[index].scheme.is_blocks() || !is_only_multiplied(analysed, plan, index) ||
        !is_read_by_products_alone(analysed.usage, weight))
      continue;
    std::vector<ValueId> inputs;
    for (const Reader& reader : weight.readers) {
      if (graph_of.contains(reader.node) && reader.type == ElementType::kFloat &&
          !has_bias(analysed.usage, *reader.node))
        inputs.push_back(reader.node->input(0));
    }
    if (inputs.size() == weight.readers.size()) by_inputs[inputs].push_back(index);
  }

  std::vector<std::vector<std::size_t>> groups;
  for (const auto& entry : by_inputs) {
    const std::vector<std::size_t>& group = entry.second;
    const Weight& first = analysed.weights[group.front()];
    const Scheme& scheme = plan.decisions[group.front()].scheme;
    const auto is_like_first = [&](std::size_t index) {
      const Weight& weight = analysed.weights[index];
      const auto in_one_graph = [&](const Reader& a, const Reader& b) {
        return graph_of.at(a.node) == graph_of.at(b.node);
      };
      return weight.depth() == first.depth() && weight.channels.axis == first.channels.axis &&
             unrefined_text(plan.decisions[index].scheme) == unrefined_text(scheme) &&
             std::ranges::equal(weight.readers, first.readers, in_one_graph) &&
             are_alike(balancer.balance(weight, scheme), balancer.balance(first, scheme));
    };
    // One matrix may be refined, as a whole.
    std::size_t refinements = 0;
    for (const std::size_t index : group) {
      const std::int64_t refined = plan.decisions[index].scheme.refined;
      if (refined > 0) refinements += refined >= analysed.weights[index].channel_count() ? 1 : kMostJoined;
    }
    if (group.size() >= kFewestJoined && group.size() + refinements <= kMostJoined &&
        std::ranges::all_of(group, is_like_first))
      groups.push_back(group);
  }
  return groups;
}

}  // namespace onnxq
