#pragma once

#include <string>

#include "formats/onnx/wire_reader.h"
#include "graph/graph.h"

namespace onnxq {

// Reads the TypeProto in the current field of `holder`.
ValueType read_value_type(const Message& holder);

// The TypeProto as it was read, with the element type that `type` has now. A type that a pass made is a plain tensor.
std::string value_type_wire(const ValueType& type);

}  // namespace onnxq
