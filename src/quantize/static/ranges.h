// Which nodes get fixed ranges, and what those are.
#pragma once

#include <cstdint>

#include "analyse/integer_region.h"
#include "quantize/plan.h"

namespace onnxq {

// Before the first of these, the operators are those of com.microsoft. DequantizeLinear has had a scale for each
// channel since the second.
inline constexpr std::int64_t kOpsetWithQuantizeLinear = 10;
inline constexpr std::int64_t kOpsetWithChannelScales = 13;

std::int64_t oldest_static_opset(const StaticSettings& form);

// Whether a static node's weight can have a scale for each channel. In older opsets that takes a QLinearConv, which is
// fast on x86 only with unsigned activations.
bool allows_channel_scales(const Node& node, const ModelGraph& model, const StaticSettings& form);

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
