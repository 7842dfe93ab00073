// How large a product's operands are at each step of the axis that it sums over, relative to the median step.
#pragma once

#include <cstdint>
#include <vector>

#include "analyse/activations.h"
#include "analyse/weights.h"

namespace onnxq {

// All ones where the sizes say nothing: when most are zero, or some are not finite.
std::vector<float> relative_to_median(std::vector<float> sizes);

// Of the activations, estimated from the gain and bias of the norm that makes them.
std::vector<float> activation_profile(const Norm& norm);

// Of the weight: the mean magnitude over its channels, or over a sample where there are more than `most_channels`.
std::vector<float> weight_profile(const Weight& weight, std::int64_t most_channels = 4096);

}  // namespace onnxq
