#pragma once

#include "ir/graph.h"

namespace onnxq::half {

// MatMulNBits(x, ...) -> MatMulNBits(Reshape(x, Shape(x)), ...), where it is float16 and has accuracy level 4.
//
// ONNX Runtime's CPU provider moves a float16 node to float32 if none of its neighbours has a float16 kernel. The
// scales then come from a Cast, and in 1.20.1 the level 4 kernel, which packs constant scales at load, reads unset
// memory. A Reshape is a neighbour that has such a kernel, copies nothing and is not optimised away.
void anchor_block_products(Model& model);

}  // namespace onnxq::half
