#pragma once

#include "base/workers.h"
#include "graph/graph.h"

namespace onnxq {

// Makes the weights visible. Compat must see the graph as the old script did.
ModelGraph normalise(ModelGraph model, bool compat, Workers& workers);

}  // namespace onnxq
