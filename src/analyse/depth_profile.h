// How large a product's operands are at each step of the axis that it sums over.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analyse/weights.h"
#include "kernels/channels.h"

namespace onnxq {

// All ones where the sizes say nothing: when most are zero, or some are not finite.
std::vector<float> relative_to_median(std::vector<float> sizes);

// Of the weight: the mean magnitude over its channels, or over a sample where there are more than `most_channels`.
std::vector<float> mean_magnitudes(const Weight& weight, std::int64_t most_channels = 4096);

// Adds the magnitude of each element to the sum of its step. The factors are not applied.
void add_magnitudes(const kernels::Channels& channels, std::span<float> sums);

}  // namespace onnxq
