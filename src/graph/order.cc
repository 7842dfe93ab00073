#include "graph/order.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>

#include "base/error.h"

namespace onnxq {
namespace {

// For each node, the nodes of the same graph whose outputs it or its subgraphs read.
std::vector<std::vector<std::size_t>> find_dependencies(const Graph& graph) {
  std::unordered_map<ValueId, std::size_t> producers;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId output : graph.nodes[index].outputs) producers[output] = index;
  }
  producers.erase(kAbsent);

  std::vector<std::vector<std::size_t>> dependencies(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const auto depend_on = [&](ValueId value) {
      if (const auto found = producers.find(value); found != producers.end()) {
        dependencies[index].push_back(found->second);
      }
    };
    std::ranges::for_each(graph.nodes[index].inputs, depend_on);
    for_each_subgraph(graph.nodes[index], [&](const Graph& subgraph) {
      for_each_graph(subgraph, [&](const Graph& inner) {
        for (const Node& node : inner.nodes) std::ranges::for_each(node.inputs, depend_on);
        std::ranges::for_each(inner.outputs, depend_on, &ValueInfo::value);
      });
    });
  }
  return dependencies;
}

}  // namespace

void sort_nodes(Graph& graph, const Values& values) {
  const auto dependencies = find_dependencies(graph);
  std::vector<std::vector<std::size_t>> readers(graph.nodes.size());
  std::vector<std::size_t> waiting(graph.nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::size_t producer : dependencies[index]) readers[producer].push_back(index);
    waiting[index] = dependencies[index].size();
    if (waiting[index] == 0) ready.push(index);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    const std::size_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[index]));
    for (const std::size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() == graph.nodes.size()) {
    graph.nodes = std::move(sorted);
    return;
  }

  // A node that still waits may only be behind the cycle. Walking back from it ends up inside.
  const auto is_stuck = [&](std::size_t index) { return waiting[index] != 0; };
  std::size_t index = 0;
  while (!is_stuck(index)) ++index;
  for (std::vector<bool> seen(waiting.size()); !seen[index];) {
    seen[index] = true;
    index = *std::ranges::find_if(dependencies[index], is_stuck);
  }
  fail_input(formatted("the graph has a cycle: the {} node that makes {} depends on its own output",
                       quote(graph.nodes[index].op_type), quote(values.name(graph.nodes[index].output()))),
             "no runtime can run this model; export it again");
}

}  // namespace onnxq
