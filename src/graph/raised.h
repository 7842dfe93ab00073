// The high-level operators. Raising turns the many ways to spell one idea into one of these, and lowering spells each
// as a target runs it best. No file holds them. All work on float32, and give a result of their first input's shape
// unless they say otherwise.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace onnxq::raised {

inline constexpr std::string_view kDomain = "onnxq.raised";

// (x, gain?, bias?) over the last axis, whose size gain and bias have. Attribute: epsilon.
inline constexpr std::string_view kLayerNorm = "LayerNorm";
// (x, gain?), likewise.
inline constexpr std::string_view kRmsNorm = "RmsNorm";

// (x)
inline constexpr std::string_view kGelu = "Gelu";
inline constexpr std::string_view kTanhGelu = "TanhGelu";
// Its curve is tanh(kGeluSlope * (x + kGeluCubic * x^3)).
inline constexpr double kGeluSlope = 0.7978845608028654;
inline constexpr double kGeluCubic = 0.044715;
// (x) -> x * sigmoid(alpha * x), which is SiLU if the attribute alpha is 1.
inline constexpr std::string_view kSwish = "Swish";

// (x [batch, heads, steps, width], cos, sin) turns channel i with channel i + turned / 2, for i below that. cos and
// sin broadcast to [batch, 1, steps, turned], and their halves are equal. Attribute: turned.
inline constexpr std::string_view kRotary = "Rotary";

// (query [batch, heads, steps, width], key [batch, groups, total, width], value [batch, groups, total, value width],
// bias?, factors?) -> factors * softmax(scale * query key' + bias) value, as [batch, heads, steps, value width].
// Neighbouring heads share a group. The bias broadcasts to [batch, heads, steps, total], and the factors to [batch,
// heads, steps, 1]. The numbers of heads and groups and both widths are fixed. Attribute: scale.
//
// Only spell_out_raised() takes these: the attribute cap, which turns each scaled score s into cap * tanh(s / cap),
// and a second output for the softmax.
inline constexpr std::string_view kAttention = "Attention";

inline bool is(const Node* node, std::string_view op_type) {
  return node != nullptr && node->op_type == op_type && node->domain == kDomain;
}

}  // namespace onnxq::raised
