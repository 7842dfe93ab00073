#pragma once

#include "analyse/integer_region.h"
#include "quantize/scheme.h"

namespace onnxq {

// The operands of the DequantizeLinear nodes that give a static node its weight and its bias.
struct StaticConstants {
  TensorPtr codes;
  TensorPtr scales;  // One for each channel, or a scalar. So are the zero points and the bias's scales.
  TensorPtr zero_points;
  TensorPtr bias;  // int32; null if there is none.
  TensorPtr bias_scales;
};

struct StaticInput {
  float scale = 1;
  const Tensor* means = nullptr;  // Of its channels, if they are known.
};

// Reads the weight, since the bias must be rounded to its scales. Folds the node's norm in.
StaticConstants make_static_constants(const IntegerNode& member, const Usage& usage, const Scheme& scheme,
                                      const StaticInput& input, Encoders& encoders);

}  // namespace onnxq
