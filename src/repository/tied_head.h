#pragma once

#include "base/workers.h"
#include "graph/graph.h"

namespace onnxq {

// An exporter writes an output head that is tied to an embedding table as a transposed copy of the table. This
// replaces such a copy by a Transpose node.
void tie_output_heads(ModelGraph& model, Workers& workers);

}  // namespace onnxq
