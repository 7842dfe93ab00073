#pragma once

#include "quantize/balance.h"
#include "quantize/context.h"
#include "quantize/plan.h"

namespace onnxq {

// A copy of the model in which each weight is stored once, as the plan says.
//
// A reader that has a quantized operator for that form gets it. The weight's own value is then defined anew, as the
// form unpacked, so every other reader works unchanged. Where there is none, remove_dead_code() takes the unpacking
// away.
ModelGraph rewrite_weights(const AnalysedModel& analysed, const Plan& plan, Balancer& balancer,
                           RewriteContext& context);

}  // namespace onnxq
