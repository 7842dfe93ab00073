// The values of a rehearsal: a few rows of an activation, whatever its other axes are.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "analyse/weights.h"
#include "base/workers.h"
#include "kernels/sample_product.h"

namespace onnxq {

using kernels::kSamples;

// [width, kSamples]. Empty if the value is not known.
using Samples = std::vector<float>;

inline std::size_t width_of(const Samples& samples) { return samples.size() / kSamples; }

// They do not if they are made of biases alone.
bool rows_differ(const Samples& samples);

// Rows of a stored float tensor, whose last axis is the width. Empty if that is very long.
Samples sample_rows(const Tensor& tensor);
// Channels of a table, from among its first, which a tokenizer gives to its commonest tokens.
Samples sample_channels(const Weight& table);
// Of mean 0 and variance 1, and the same in every call.
Samples noise(std::size_t width);

struct SampleProduct {
  Samples results;
  std::vector<float> magnitudes;  // As mean_magnitudes() gives them, since the weight was read anyway.
};

// `inputs` must have the weight's depth. No result depends on the threads.
SampleProduct multiply(const Samples& inputs, const Weight& weight, Workers& workers);

}  // namespace onnxq
