#pragma once

#include "graph/graph.h"

namespace onnxq {

// From 32 query steps on, WebGPU in Transformers.js 4 runs MultiHeadAttention with a shader that browsers miscompile
// for Vulkan, unless the values are of another width than the keys. So the values get spare channels. Where that would
// copy a cache for each token, an If does it only for so many steps.
void guard_long_attention(ModelGraph& model);

}  // namespace onnxq
