// Eight-bit codes with a scale and a zero point for each channel.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/channels.h"

namespace onnxq::kernels {

// Sets `lows` and `highs` to the range of each channel, widened to include zero. With `pairs` it also includes the sum
// of each step 2i and step 2i + 1, which may overflow to infinity.
void channel_ranges(const Channels& channels, bool pairs, std::span<float> lows, std::span<float> highs);

struct Int8Limits {
  float largest_value = 0;  // Magnitudes are clamped to this first.
  int least_code = 0;
  int greatest_code = 0;
};

// code = clamp(round_ties_to_even(value / scale) + zero), stored as its low byte, in the layout of the values.
void encode_int8(const Channels& channels, std::span<const float> scales, std::span<const float> zeros,
                 const Int8Limits& limits, std::span<std::uint8_t> codes);

}  // namespace onnxq::kernels
