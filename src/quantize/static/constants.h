#pragma once

#include <vector>

#include "analyse/integer_region.h"
#include "quantize/scheme.h"
#include "quantize/static/ranges.h"

namespace onnxq {

// The operands that give a static node its weight and its bias.
struct StaticConstants {
  TensorPtr codes;
  TensorPtr scales;  // One for each channel, or a scalar. So are the zero points and the bias's scales.
  TensorPtr zero_points;
  TensorPtr bias;  // int32; null if there is none.
  TensorPtr bias_scales;
  std::vector<float> code_scales;  // What a code is in the stored weight, for each channel.
  std::vector<float> stretch;      // What each channel of the result is multiplied by; empty for all ones.
};

// What a static node reads and writes.
struct StaticPlace {
  ActivationGrid input;
  const Tensor* means = nullptr;  // Of the input's channels in the float model, if they are known.
  std::vector<float> stretch;     // What those channels arrive multiplied by; empty for all ones.
  float top = 0;                  // If not 0, the channels of the result may be stretched up to this.
};

// Reads the weight, since the bias must be rounded to its scales. Folds the node's norm in.
StaticConstants make_static_constants(const IntegerNode& member, const Usage& usage, const Scheme& scheme,
                                      const StaticPlace& place, Encoders& encoders);

}  // namespace onnxq
