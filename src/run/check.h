#pragma once

#include "onnxq/onnxq.h"

namespace onnxq {

// Throws what quantize() would about its options, config, recipe and paths. Reads no calibration and writes nothing.
void check_quantize(const QuantizeOptions& options);

}  // namespace onnxq
