#pragma once

#include <vector>

#include "plan/settings.h"
#include "rewrite/half/flow.h"
#include "rewrite/half/purposes.h"
#include "rewrite/half/ranges.h"

namespace onnxq::half {

// For each step, whether it computes in float16.
std::vector<bool> choose_half_steps(const Flow& flow, const std::vector<Range>& ranges,
                                    const std::vector<Purposes>& purposes, const Settings& settings);

}  // namespace onnxq::half
