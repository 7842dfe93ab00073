// Which nodes get fixed ranges, and what those are.
#pragma once

#include <cstdint>

#include "analyse/integer_region.h"
#include "quantize/plan.h"

namespace onnxq {

// QuantizeLinear has had a scale for each channel since the second of these.
inline constexpr std::int64_t kOpsetWithQuantizeLinear = 10;
inline constexpr std::int64_t kOpsetWithChannelScales = 13;

// Whether the user allows the node to be static, and its values were seen to have finite ranges.
bool may_be_static(const IntegerNode& member, const ModelGraph& model, const Statistics& statistics,
                   const Settings& settings);

// value = (code - zero) * scale, for codes from 0 to 255.
struct ActivationGrid {
  float scale = 1;
  int zero = 0;

  float low() const { return static_cast<float>(-zero) * scale; }
  float high() const { return static_cast<float>(255 - zero) * scale; }
};

// `histogram` may be null, which leaves the whole range.
ActivationGrid choose_grid(const ValueRange& range, const Tensor* histogram, const StaticSettings& form);

}  // namespace onnxq
