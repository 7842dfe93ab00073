#pragma once

#include "encode/encoders.h"
#include "graph/graph.h"

namespace onnxq {

// Checkpoints hold a product's weight as [channels, depth], and MatMul wants the reverse. This stores each matrix that
// only Transposes read as its transpose, under its own name, so that no runtime holds it twice while it loads.
void turn_weights(ModelGraph& model, Encoders& encoders);

}  // namespace onnxq
