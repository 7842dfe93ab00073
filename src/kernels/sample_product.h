// A product of a few rows with a large matrix. Each row is a lane, so sums run along the depth in order on every
// target, and in either layout of the matrix.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/channels.h"

namespace onnxq::kernels {

inline constexpr std::size_t kSamples = 8;

// results [count, kSamples] += weights [count, depth] samples [depth, kSamples]. The factors are not applied.
void add_sample_product(const Channels& weights, std::span<const float> samples, std::span<float> results);

}  // namespace onnxq::kernels
