#include "graph/functions.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "graph/limits.h"

namespace onnxq {
namespace {

class CallChecker {
 public:
  explicit CallChecker(const ModelGraph& model) : model_(model), index_(model), functions_(model.functions.size()) {}

  void check() {
    for (std::size_t function = 0; function < functions_.size(); ++function) measure_function(function, 0);
    measure(model_.graph, 0);
  }

 private:
  struct Expansion {
    std::uint64_t nodes = 0;
    int depth = 0;
  };

  struct Visit {
    bool started = false;
    std::optional<Expansion> result;
  };

  static void check_depth(int depth) {
    if (depth <= limits::kNesting) return;
    fail_input(formatted("subgraphs and function calls are nested more than {} deep", limits::kNesting),
               "no real model is that deep; the file is probably damaged");
  }

  Expansion measure(const Graph& graph, int depth) {
    check_depth(depth);
    Expansion total{graph.nodes.size(), 0};
    const auto include = [&](const Expansion& inner) {
      total = {total.nodes + inner.nodes, std::max(total.depth, inner.depth + 1)};
    };
    for (const Node& node : graph.nodes) {
      for_each_subgraph(node, [&](const Graph& subgraph) { include(measure(subgraph, depth + 1)); });
      if (const auto callee = index_.callee(node)) include(measure_function(*callee, depth + 1));
      if (total.nodes > limits::kNodes) {
        fail_input(formatted("the graph has more nodes, with its function calls expanded, than the limit of {}",
                             limits::kNodes),
                   "split the model");
      }
    }
    check_depth(total.depth);
    return total;
  }

  Expansion measure_function(std::size_t function, int depth) {
    Visit& visit = functions_[function];
    if (visit.result) return *visit.result;
    if (visit.started) {
      fail_input(
          formatted("function {} is recursive: it ends up calling itself", quote(model_.functions[function].name)),
          "ONNX does not allow that; export the model again");
    }
    visit.started = true;
    return visit.result.emplace(measure(model_.functions[function].body, depth));
  }

  const ModelGraph& model_;
  FunctionIndex index_;
  std::vector<Visit> functions_;
};

}  // namespace

FunctionIndex::FunctionIndex(const ModelGraph& model) {
  for (std::size_t index = 0; index < model.functions.size(); ++index) {
    const Function& function = model.functions[index];
    indices_[{function.name, function.domain, function.overload}] = index;
  }
}

std::optional<std::size_t> FunctionIndex::callee(const Node& node) const {
  const auto found = indices_.find({node.op_type, node.domain, node.overload});
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

void check_calls(const ModelGraph& model) { CallChecker(model).check(); }

}  // namespace onnxq
