// Tensors that keep their values in float_data, int32_data and the like rather than in raw_data.
#pragma once

#include "formats/onnx/fields.h"
#include "tensor/tensor.h"

namespace onnxq {

// The one field that may hold values of this type; 0 for an unknown type.
field::Number typed_field_of(ElementType type);

// The values in `fields`, a run of typed_field_of(type), laid out as raw_data. They are counted now and decoded on
// demand. The type must have a bit width.
BytesPtr decode_typed_fields(BytesPtr fields, ElementType type);

}  // namespace onnxq
