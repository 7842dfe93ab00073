#pragma once

#include <vector>

#include "lower/half/flow.h"
#include "lower/half/purposes.h"
#include "lower/half/ranges.h"
#include "options/settings.h"

namespace onnxq::half {

// For each step, whether it computes in float16.
std::vector<bool> choose_half_steps(const Flow& flow, const std::vector<Range>& ranges,
                                    const std::vector<Purposes>& purposes, const Settings& settings);

}  // namespace onnxq::half
