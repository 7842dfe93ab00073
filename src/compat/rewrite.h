// --compat: the tensors and operators that onnxruntime 1.20.1 writes. docs/compat.md lists where they differ, and why.
#pragma once

#include "graph/graph.h"
#include "quantize/context.h"

namespace onnxq {

// Quantizes a model as it was read, in mode q8, int8, uint8, q4 or bnb4, or does the 4-bit step of q4f16; other modes
// change nothing. Needs IR version 4 or later. Leaves dead nodes and initializers for remove_dead_code().
void rewrite_compat(ModelGraph& model, RewriteContext& context);

}  // namespace onnxq
