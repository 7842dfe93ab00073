#pragma once

#include "graph/graph.h"

namespace onnxq {

// Puts the nodes of `graph` itself in topological order. Throws an Error if they form a cycle.
void sort_nodes(Graph& graph, const Values& values);

}  // namespace onnxq
