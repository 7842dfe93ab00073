// Choosing the tiles that a source is cut into.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "encode/encoder.h"
#include "encode/matrix.h"

namespace onnxq {

// The most that a job holds for each element of its tile: the values, and the scratch of one encoder.
inline constexpr std::uint64_t kJobBytesPerElement = 16;

// The elements of the largest tile for a worker that may hold `memory` bytes.
std::uint64_t tile_limit(std::uint64_t memory);

// A shape of tile for each encoder of one source. Encoders that are given the same shape share their reads. A tile is
// within `limit` elements unless its encoder's granule alone is not.
std::vector<Shape> choose_tiles(const Shape& matrix, std::span<const Encoder* const> encoders, std::uint64_t limit);

}  // namespace onnxq
