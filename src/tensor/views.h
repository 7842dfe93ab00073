// Tensors that are worked out from stored ones as they are read, so that changing a weight costs no memory.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/tensor.h"

namespace onnxq {

// A stored float32 tensor with each step of `axis` multiplied by its factor.
TensorPtr scaled_along(const TensorPtr& tensor, std::size_t axis, std::vector<float> factors);

// A stored tensor with `axis` cut into as many equal parts as `order` has. Part i of the result is part order[i].
TensorPtr reordered_along(const TensorPtr& tensor, std::size_t axis, Dims order);

// `count` steps of the first axis of a stored tensor, from `first` on.
TensorPtr rows_of(const TensorPtr& tensor, std::int64_t first, std::int64_t count);

// Stored matrices of one type and one size along the other axis, joined along `axis`.
TensorPtr joined_along(const std::vector<TensorPtr>& matrices, std::size_t axis);

}  // namespace onnxq
