// Tells constants that come from a formula from those that were learned, which look like noise. Each test reads a few
// short runs of a stored float32 or float16 tensor of at least 1024 elements, and stops early on learned values.
#pragma once

#include "tensor/tensor.h"

namespace onnxq {

// Whether the values advance in equal steps, perhaps interleaved, as coordinates, anchors and distances do.
bool is_grid(const Tensor& tensor);

// Whether each row is a sinusoid, perhaps under a window, as in a Fourier or cosine transform.
bool is_wave_bank(const Tensor& tensor);

// Whether the values are mostly zero and never negative, as in mel bands, an interpolation or a selection.
bool is_filter_bank(const Tensor& tensor);

}  // namespace onnxq
