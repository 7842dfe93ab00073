// All channels of a feature map share one grid, so a few large channels leave the others with few codes. Since
// Relu(s x) = s Relu(x), a Conv can stretch a small channel, and the Convs that read it can undo that in their filters.
#pragma once

#include <functional>
#include <vector>

#include "analyse/integer_region.h"

namespace onnxq {

// The values that change if the channels of `conv` are stretched; empty if they cannot be. `member_of` gives the
// integer node for a node, or null if that stays in float or must not take factors.
std::vector<ValueId> stretched_values(const IntegerNode& conv, const Usage& usage,
                                      const std::function<const IntegerNode*(const Node&)>& member_of);

// The factor for a channel that no input can take above `bound`, on a grid that ends at `top`. Samples would give a
// tighter bound, but a channel that they leave quiet is then clipped on other pictures.
float stretch_factor(double bound, double top);

}  // namespace onnxq
