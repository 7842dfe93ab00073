// The four-bit formats of bitsandbytes: value = level[code] * the largest magnitude of the block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/channels.h"

namespace onnxq::kernels {

// NF4 if `normal_float`, else FP4. `block_size` is a power of two from 16 to 256 that divides the depth. Both outputs
// are laid out as [channels, blocks], and an even step is in the high half of its byte.
void encode_bnb4(const Channels& channels, std::size_t block_size, bool normal_float, std::span<std::uint32_t> codes,
                 std::span<float> absmax);

}  // namespace onnxq::kernels
