#pragma once

#include <vector>

#include "lower/half/flow.h"
#include "quantize/context.h"

namespace onnxq::half {

// Which steps compute in float16, and which constants are stored in it.
struct Precision {
  std::vector<bool> step_is_half;
  // For each float32 constant: its float16 copy, if it gets one.
  std::vector<TensorPtr> half_tensors;
  // For each value: whether the float16 copy replaces the constant. If not, the two stand side by side.
  std::vector<bool> replaces_constant;

  bool wants_half(std::size_t step, const Port& port) const {
    return port.need == Need::kHalf || (port.need == Need::kOfStep && step_is_half[step]);
  }
};

Precision choose_precision(const Flow& flow, RewriteContext& context);

// A stored float32 tensor that is known to fit, in float16.
TensorPtr to_half(const TensorPtr& tensor, RewriteContext& context);

}  // namespace onnxq::half
