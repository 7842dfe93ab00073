// From 32 query steps on, WebGPU in Transformers.js 4 runs GroupQueryAttention with the shader that
// guard_long_attention() avoids. It takes another for a softmax with a sink, and a sink that is low enough changes
// nothing. That shader is slower for single steps, so an If chooses.
#pragma once

#include "graph/graph.h"

namespace onnxq {

void guard_grouped_attention(ModelGraph& model);
// Takes those guards out again, so that the passes see the plain operator.
void unguard_grouped_attention(ModelGraph& model);

}  // namespace onnxq
