// Two- and four-bit codes with a scale and a zero point for each block of a channel: value = (code - zero) * scale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/channels.h"

namespace onnxq::kernels {

struct BlockCodecat {
  int bits = 4;                 // 2 or 4
  std::size_t block_size = 32;  // A power of two from 16 to 256.
  bool symmetric = false;       // Whether every zero point is the middle code.
  bool search = false;          // Else the scale spans the block's range, as in onnxruntime.
  bool half_scales = false;     // Whether scales are rounded to values that float16 holds.
};

// Each is laid out as [channels, blocks].
struct BlockOutput {
  // Earlier steps are in lower bits. After the last step, its byte is filled with the zero point and the rest with 0.
  std::span<std::uint32_t> codes;
  std::span<float> scales;
  std::span<std::uint8_t> zeros;
};

// `importance` weighs the squared error of each step in a search; it may be empty.
void encode_blocks(const Channels& channels, const BlockCodecat& format, std::span<const float> importance,
                   const BlockOutput& out);

}  // namespace onnxq::kernels
