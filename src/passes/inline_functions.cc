#include "passes/inline_functions.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "analyse/roles.h"
#include "analyse/weights.h"
#include "graph/constants.h"
#include "graph/functions.h"
#include "graph/limits.h"
#include "passes/expansion_budget.h"

namespace onnxq {
namespace {

// A copy of a function's body for one call: with values of its own, and the call's attributes in place of references.
class Instance {
 public:
  Instance(const Node& call, const Function& function, Values& values, ExpansionBudget& budget)
      : call_(call), function_(function), values_(values), budget_(budget) {}

  std::vector<Node> nodes() {
    const Graph& body = function_.body;
    renamed_[kAbsent] = kAbsent;
    budget_.charge(sizeof(ValueId) * (body.inputs.size() + body.outputs.size()));
    for (std::size_t index = 0; index < body.inputs.size(); ++index)
      renamed_[body.inputs[index].value] = call_.input(index);

    std::vector<Node> forwarded;
    for (std::size_t index = 0; index < body.outputs.size(); ++index) {
      if (call_.output(index) == kAbsent) continue;
      // An output may also be an input or another output.
      const auto [entry, is_new] = renamed_.try_emplace(body.outputs[index].value, call_.output(index));
      if (is_new) continue;
      budget_.charge(sizeof(Node) + values_.name(entry->second).size());
      forwarded.push_back(make_node("Identity", {entry->second}, {call_.output(index)}));
    }
    std::vector<Node> nodes = body.nodes;
    for (Node& node : nodes) adapt(node);
    std::ranges::move(forwarded, std::back_inserter(nodes));
    return nodes;
  }

 private:
  void rename(ValueId& value) {
    const auto [entry, is_new] = renamed_.try_emplace(value);
    if (is_new) {
      const std::string hint = function_.name + '/' + values_.name(value);
      budget_.charge(2 * (sizeof(std::string) + hint.size()));
      entry->second = values_.invent(hint);
    }
    value = entry->second;
    budget_.charge(sizeof value + values_.name(value).size());
  }

  void adapt(Graph& graph) {
    for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_info}) {
      for (ValueInfo& info : *infos) rename(info.value);
    }
    for (Initializer& initializer : graph.initializers) rename(initializer.value);
    for (SparseInitializer& initializer : graph.sparse_initializers) rename(initializer.value);
    for (Node& node : graph.nodes) adapt(node);
  }

  // A graph that is passed as an attribute may be used several times, so each use defines values of its own.
  void adapt_passed(Graph& graph) {
    std::unordered_map<ValueId, ValueId> names;
    const auto keep = [&](ValueId value) { names.try_emplace(value, value); };
    for_each_graph(graph, [&](const Graph& inner) {
      for (const ValueInfo& info : inner.outputs) keep(info.value);
      for (const ValueInfo& info : inner.value_info) keep(info.value);
      for (const Node& node : inner.nodes) std::ranges::for_each(node.inputs, keep);
    });
    for_each_graph(graph, [&](const Graph& inner) {
      for (const ValueInfo& info : inner.inputs) names.erase(info.value);
      for (const Initializer& initializer : inner.initializers) names.erase(initializer.value);
      for (const SparseInitializer& initializer : inner.sparse_initializers) names.erase(initializer.value);
      for (const Node& node : inner.nodes) {
        for (const ValueId output : node.outputs) names.erase(output);
      }
    });
    keep(kAbsent);
    // It is no part of this function, so a reference in it, which only a damaged model has, refers to nothing.
    for_each_node(graph, [](Node& node) {
      std::erase_if(node.attributes, [](const Attribute& attribute) { return !attribute.reference.empty(); });
    });
    std::swap(names, renamed_);
    adapt(graph);
    std::swap(names, renamed_);
  }

  const Attribute* supplied(const std::string& name) const {
    if (const Attribute* given = call_.attribute(name)) return given;
    const auto fallback = std::ranges::find(function_.default_attributes, name, &Attribute::name);
    return fallback == function_.default_attributes.end() ? nullptr : &*fallback;
  }

  void adapt(Node& node) {
    budget_.charge(node);
    node.name.clear();
    for (ValueId& input : node.inputs) rename(input);
    for (ValueId& output : node.outputs) rename(output);
    std::erase_if(node.attributes, [&](const Attribute& attribute) {
      return !attribute.reference.empty() && supplied(attribute.reference) == nullptr;
    });
    for (Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        for (Graph& subgraph : attribute.graphs) adapt(subgraph);
        continue;
      }
      Attribute value = *supplied(attribute.reference);
      budget_.charge(value);
      value.name = std::move(attribute.name);
      for (Graph& subgraph : value.graphs) adapt_passed(subgraph);
      attribute = std::move(value);
    }
  }

  const Node& call_;
  const Function& function_;
  Values& values_;
  ExpansionBudget& budget_;
  std::unordered_map<ValueId, ValueId> renamed_;
};

class Inliner {
 public:
  Inliner(ModelGraph& model, Inline which)
      : model_(model),
        which_(which),
        index_(model),
        concerns_weights_(model.functions.size()),
        inlined_(model.functions.size()) {
    if (which == Inline::kAroundWeights) constants_ = find_constants(model);
  }

  void run() {
    expand(model_.graph, 0);
    std::vector<bool> called(model_.functions.size());
    mark_called(model_.graph, called);
    for (std::size_t function = 0; function < called.size(); ++function) {
      if (!inlined_[function]) mark_function(function, called);
    }
    std::vector<Function> kept;
    for (std::size_t function = 0; function < called.size(); ++function) {
      if (called[function]) kept.push_back(std::move(model_.functions[function]));
    }
    model_.functions = std::move(kept);
  }

 private:
  static bool holds_weight(const std::vector<Attribute>& attributes) {
    return std::ranges::any_of(attributes, [](const Attribute& attribute) {
      return std::ranges::any_of(attribute.tensors, [](const TensorPtr& tensor) { return is_weight_sized(*tensor); });
    });
  }

  bool concerns_weights(std::size_t function) {
    if (const std::optional<bool> known = concerns_weights_[function]) return *known;
    bool result = holds_weight(model_.functions[function].default_attributes);
    for_each_graph(model_.functions[function].body, [&](const Graph& graph) {
      for (const Initializer& initializer : graph.initializers) result = result || is_weight_sized(*initializer.tensor);
      for (const Node& node : graph.nodes) {
        const auto callee = index_.callee(node);
        result = result || is_learned(role_of(node, 0)) || is_learned(role_of(node, 1)) ||
                 holds_weight(node.attributes) || (callee && concerns_weights(*callee));
      }
    });
    concerns_weights_[function] = result;
    return result;
  }

  bool should_inline(const Node& call, std::size_t function) {
    const auto is_weight = [&](ValueId value) {
      return value < constants_.size() && constants_[value] && is_weight_sized(*constants_[value]);
    };
    return which_ == Inline::kAll || concerns_weights(function) || holds_weight(call.attributes) ||
           std::ranges::any_of(call.inputs, is_weight);
  }

  void expand(Graph& graph, int depth) {
    std::vector<Node> nodes;
    for (Node& node : graph.nodes) expand(std::move(node), depth, nodes);
    graph.nodes = std::move(nodes);
  }

  void expand(Node node, int depth, std::vector<Node>& out) {
    // The reader has checked the calls, but cannot foresee what graphs passed as attributes multiply to.
    if (depth > limits::kNesting || ++node_count_ > limits::kNodes) fail_expansion();
    const auto callee = index_.callee(node);
    if (!callee || !should_inline(node, *callee)) {
      for_each_subgraph(node, [&](Graph& subgraph) { expand(subgraph, depth + 1); });
      out.push_back(std::move(node));
      return;
    }
    const Function& function = model_.functions[*callee];
    if (!inlined_[*callee]) {
      for (const OpsetImport& opset : function.opsets) model_.import_domain(opset.domain, opset.version);
    }
    inlined_[*callee] = true;
    for (Node& inner : Instance(node, function, model_.values, budget_).nodes())
      expand(std::move(inner), depth + 1, out);
  }

  void mark_function(std::size_t function, std::vector<bool>& called) const {
    if (called[function]) return;
    called[function] = true;
    mark_called(model_.functions[function].body, called);
  }

  void mark_called(const Graph& graph, std::vector<bool>& called) const {
    for_each_node(graph, [&](const Node& node) {
      if (const auto callee = index_.callee(node)) mark_function(*callee, called);
    });
  }

  ModelGraph& model_;
  Inline which_;
  FunctionIndex index_;
  std::vector<TensorPtr> constants_;
  std::vector<std::optional<bool>> concerns_weights_;
  std::vector<bool> inlined_;
  std::uint64_t node_count_ = 0;
  ExpansionBudget budget_;
};

}  // namespace

void inline_functions(ModelGraph& model, Inline which) {
  if (!model.functions.empty()) Inliner(model, which).run();
}

}  // namespace onnxq
