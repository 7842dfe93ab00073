#pragma once

#include "graph/graph.h"

namespace onnxq {

// Removes, in every graph, the nodes and initializers that no output depends on, with their value_info and, for an
// initializer of the main graph, its graph input. Nodes of unknown domains stay, as they may have effects.
void remove_dead_code(ModelGraph& model);

}  // namespace onnxq
