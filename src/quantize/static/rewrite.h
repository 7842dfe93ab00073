#pragma once

#include "quantize/context.h"
#include "quantize/plan.h"

namespace onnxq {

// Puts QuantizeLinear and DequantizeLinear around the nodes of `model` whose weights the plan has left for this, in the
// pattern that ONNX Runtime fuses into integer kernels. `model` derives from the analysed one.
void rewrite_static(ModelGraph& model, const AnalysedModel& analysed, const Plan& plan, RewriteContext& context);

}  // namespace onnxq
