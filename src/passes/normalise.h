#pragma once

#include "base/workers.h"
#include "ir/graph.h"

namespace onnxq {

// Makes the weights visible. Compat must see the graph as the old script did.
Model normalise(Model model, bool compat, Workers& workers);

}  // namespace onnxq
