#pragma once

#include "graph/graph.h"

namespace onnxq {

// Runtimes fold the Transpose of a constant into a second copy. A table that a Gather reads by rows and a MatMul by
// columns, as a tied embedding is, would be in memory twice, or three times under an If. This makes the Gather read the
// columns of the MatMul's copy, and transpose only those, so that the product keeps its fast kernel.
void share_tied_tables(ModelGraph& model);

}  // namespace onnxq
