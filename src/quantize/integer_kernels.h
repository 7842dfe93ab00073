// Where ONNX Runtime's integer kernels with dynamic ranges repay the nodes around them. Elsewhere a weight is better
// stored small and computed with in float, which is also more exact.
#pragma once

#include "analyse/weights.h"

namespace onnxq {

// Whether ConvInteger is the better form for `conv`, a reader of `weight`.
bool suits_conv_integer(const Weight& weight, const Node& conv);

}  // namespace onnxq
