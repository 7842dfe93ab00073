#pragma once

#include <vector>

#include "graph/graph.h"
#include "onnxq/onnxq.h"

namespace onnxq {

// Simplifies a normalised model for the runtimes of `target`, keeping what it computes and the names of its weights.
std::vector<Fusion> optimize(ModelGraph& model, Target target);

}  // namespace onnxq
