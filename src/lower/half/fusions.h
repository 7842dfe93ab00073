// ONNX Runtime's optimiser fuses patterns of operators, and goes wrong where a Cast stands at the edge of some of them.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "lower/half/flow.h"

namespace onnxq::half {

// For each step, whether it is a Transpose of the batch axis on the way to a MatMul. In float16 the CPU provider puts
// a Cast on either side of it, and onnxruntime 1.23 to 1.32 then crashes while it tries to fuse the Transpose.
std::vector<bool> find_batch_transposes(const Flow& flow);

// A layer norm that is spelled out in nodes is fused together with a Cast before it, into a node of mixed types. From
// opset 17 no provider loads that, and before it WebGPU builds an invalid shader. So in a converted model such a norm
// reads the Cast through Reshape(x, Shape(x)), which copies nothing.
void guard_spelled_norms(ModelGraph& model);

}  // namespace onnxq::half
