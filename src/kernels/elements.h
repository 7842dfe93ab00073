// Kernels that treat every element alike. An output has the size of its input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace onnxq::kernels {

// Exact, and a NaN keeps its payload.
void widen_halves(std::span<const std::uint16_t> halves, std::span<float> out);
// The same for bfloat16, which is the upper half of a float32.
void widen_bfloats(std::span<const std::uint16_t> bfloats, std::span<float> out);

// Rounds ties to even. Zeros, infinities and NaN stay; other magnitudes are first clamped to [least, greatest].
// With the default bounds it undoes widen_halves() bit for bit.
void round_to_halves(std::span<const float> values, std::span<std::uint16_t> out, float least = 0,
                     float greatest = 65504);

// NaN if there is one, else infinity if there is one. Zero for no values.
float largest_magnitude(std::span<const float> values);

// `values` has `rows` rows of `columns` elements, that start `stride` elements apart. `out` is [columns, rows].
void transpose(std::span<const float> values, std::size_t rows, std::size_t columns, std::size_t stride,
               std::span<float> out);

// Likewise for a dense matrix of bytes.
void transpose_bytes(std::span<const std::uint8_t> values, std::size_t rows, std::span<std::uint8_t> out);

}  // namespace onnxq::kernels
