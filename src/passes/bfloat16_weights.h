// A bfloat16 weight that is cast to float before anything computes with it is a float32 weight, stored in fewer bytes.
#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace onnxq {

// The bfloat16 tensors, by the bytes of their float32 views.
using WidenedWeights = std::unordered_map<BytesPtr, TensorPtr>;

WidenedWeights widen_bfloat16_weights(ModelGraph& model);

// Stores those that are still there as they were, each behind a Cast.
void narrow_bfloat16_weights(ModelGraph& model, const WidenedWeights& weights);

}  // namespace onnxq
