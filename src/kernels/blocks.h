// Codes of two, four or eight bits with a scale and a zero point for each block of a channel: value = (code - zero) *
// scale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/channels.h"

namespace onnxq::kernels {

struct BlockCodecat {
  int bits = 4;                 // 2, 4 or 8
  std::size_t block_size = 32;  // A power of two from 16 to 256.
  bool symmetric = false;       // Whether every zero point is the middle code.
  bool search = false;          // Else the scale spans the block's range, as in onnxruntime. Not for 8 bits.
  bool half_scales = false;     // Whether scales are rounded to values that float16 holds.
};

// Each is laid out as [channels, blocks].
struct BlockOutput {
  // Earlier steps are in lower bits. After the last step, its byte is filled with the zero point and the rest with 0.
  std::span<std::uint32_t> codes;
  std::span<float> scales;
  std::span<std::uint8_t> zeros;
};

// Keeps the sum of a channel's rounding errors, each times its step's `mean`, near zero: a step is rounded from its
// value plus its `share` of that sum so far. Both are empty, or the channels are whole and their values suit float16.
struct Drift {
  std::span<const float> mean;
  std::span<const float> share;
};

// `importance` weighs the squared error of each step in a search; it may be empty.
void encode_blocks(const Channels& channels, const BlockCodecat& format, std::span<const float> importance,
                   const BlockOutput& out, const Drift& drift = {});

}  // namespace onnxq::kernels
