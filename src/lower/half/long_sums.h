// WebGPU adds up a float16 product in float16. Attention over many steps adds as many small terms, and loses those
// that are too small beside the sum so far.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/types.h"

namespace onnxq::half {

// For each value, whether it is a mean weighted by a softmax, over an axis that is not known to be short. An attention
// that extends a cache is left out, since the cache decides its type.
std::vector<bool> find_long_sums(ModelGraph& model, const std::vector<InferredType>& types);

}  // namespace onnxq::half
