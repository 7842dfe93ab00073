#pragma once

#include "graph/graph.h"

namespace onnxq {

// ONNX Runtime infers that the new cache of a GroupQueryAttention is as long as the old one. Unless the new one is an
// output of the model, which a Cast ends, WebGPU in Transformers.js 4 then gives it the old one's buffer, and fails.
// A declared length of its own prevents that, and costs no node.
void guard_attention_caches(ModelGraph& model);

}  // namespace onnxq
