#pragma once

#include "graph/graph.h"

namespace onnxq {

// At accuracy level 4, ONNX Runtime's CPU provider packs the scales and zero points of a MatMulNBits at load. Where it
// does not find them to be constants, some versions (1.20.1 among them) silently compute garbage. Two Reshapes that
// change no value keep that from happening:
//
// - A float16 node reads Reshape(x, Shape(x)). Between neighbours that have no float16 kernel it would be moved to
//   float32, with its scales behind a Cast. Reshape has such a kernel, and copies nothing.
// - A node in a subgraph reads outer zero points through a Reshape, which is folded into a constant of the subgraph.
void guard_block_products(ModelGraph& model);

}  // namespace onnxq
