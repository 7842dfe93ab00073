#pragma once

#include "base/workers.h"
#include "graph/graph.h"

namespace onnxq {

// Replaces each weight that holds the very bits of another by an Identity of that one, and each that holds its
// transpose, as the output head of a tied embedding does, by a Transpose. Weights that are graph inputs are left alone.
void merge_duplicates(ModelGraph& model, Workers& workers);

}  // namespace onnxq
