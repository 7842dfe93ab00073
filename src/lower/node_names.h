#pragma once

#include "graph/graph.h"

namespace onnxq {

// onnxruntime 1.20.1 joins Gathers or Slices into a Split that it names after the first, and then refuses the model if
// two such names are alike. So each of these nodes gets a name.
void name_gathers_and_slices(ModelGraph& model);

}  // namespace onnxq
