#include "lower/cache_guards.h"

#include <set>
#include <vector>

#include "graph/types.h"

namespace onnxq {
namespace {

constexpr std::size_t kLengthAxis = 2;  // Of [batch, heads, length, width].
constexpr std::size_t kCacheRank = 4;

// The new caches that are not outputs of the graph.
std::set<ValueId> inner_caches(const Graph& graph) {
  std::set<ValueId> caches;
  for (const Node& node : graph.nodes) {
    if (node.is_microsoft("GroupQueryAttention")) caches.insert({node.output(1), node.output(2)});
  }
  caches.erase(kAbsent);
  for (const ValueInfo& output : graph.outputs) caches.erase(output.value);
  return caches;
}

}  // namespace

void guard_attention_caches(ModelGraph& model) {
  std::vector<InferredType> types;
  for_each_graph(model.graph, [&](Graph& graph) {
    const std::set<ValueId> caches = inner_caches(graph);
    if (caches.empty()) return;
    if (types.empty()) types = infer_types(model);
    // A shape that some tool has inferred shares the mistake.
    std::erase_if(graph.value_info, [&](const ValueInfo& info) { return caches.contains(info.value); });
    for (const ValueId cache : caches) {
      if (!types[cache].is_known()) continue;
      std::vector<Dimension> shape(kCacheRank);
      shape[kLengthAxis].symbol = model.values.name(cache) + "_length";
      graph.value_info.push_back({cache, ValueType{.element = types[cache].element, .shape = shape}});
    }
  });
}

}  // namespace onnxq
