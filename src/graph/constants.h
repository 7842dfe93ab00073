#pragma once

#include <vector>

#include "graph/graph.h"

namespace onnxq {

// The dense tensor that a Constant node gives, whether in `value` or in `value_float` and its like; else null.
TensorPtr constant_node_tensor(const Node& node);

// For each value, the tensor that it always is: an initializer that no graph input overrides, the output of a Constant
// node, or an Identity of those. Null for the others.
std::vector<TensorPtr> find_constants(const ModelGraph& model);

// Whether there is a tensor, with `size` stored float32 values along one axis.
bool is_float_vector(const TensorPtr& tensor, std::int64_t size);

}  // namespace onnxq
