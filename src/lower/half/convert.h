#pragma once

#include "graph/graph.h"
#include "quantize/context.h"

namespace onnxq {

// Stores and computes the model's float32 values in float16 wherever that is valid and safe; docs/fp16.md gives the
// rules. Inputs and outputs keep their names and types. Calls of the model's own functions must have been inlined.
void convert_to_half(ModelGraph& model, RewriteContext& context);

}  // namespace onnxq
