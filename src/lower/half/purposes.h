#pragma once

#include <cstdint>
#include <vector>

#include "lower/half/flow.h"
#include "lower/half/ranges.h"

namespace onnxq::half {

// What a value goes on to be used for, before any product with a weight has blurred it. A set of these bits.
using Purposes = std::uint8_t;

// It is rounded, counted or divided by, or is a size: a small error changes the result entirely.
inline constexpr Purposes kExactly = 1;
inline constexpr Purposes kAsAngle = 2;
inline constexpr Purposes kAsScore = 4;
// It reaches a result other than through a softmax, so that it is more than a mask. Products pass this on.
inline constexpr Purposes kBeyondSoftmax = 8;
// It becomes the state of the next turn of a loop.
inline constexpr Purposes kAsState = 16;

// For each value.
std::vector<Purposes> find_purposes(const Flow& flow, const std::vector<Range>& ranges);

}  // namespace onnxq::half
