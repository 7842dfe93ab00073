// Computes with small tensors, whose elements may be sizes that are not known yet.
#pragma once

#include <optional>

#include "graph/shapes.h"

namespace onnxq {

// Of the node's first output, whose type and shape `shapes` has already. The node may be invalid in any way.
std::optional<Elements> output_elements(Shapes& shapes, const Node& node);

// Empty if the tensor is large, lazy or of another type.
std::optional<Elements> elements_of(const Tensor& tensor);
// The reverse, for elements that are all fixed.
TensorPtr tensor_of(ElementType type, Dims dims, const Elements& elements);

float as_float(Size element);

}  // namespace onnxq
