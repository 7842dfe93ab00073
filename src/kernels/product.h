#pragma once

#include <cstddef>

namespace onnxq::kernels {

// The width of the strips that add_product() works on.
inline constexpr std::size_t kStrip = 64;

// Rows that are `stride` elements apart.
template <typename T>
struct Rows {
  T* first = nullptr;
  std::size_t stride = 0;

  T* operator[](std::size_t row) const { return first + row * stride; }
};

// c [rows, kStrip] += a [rows, depth] b [depth, kStrip]. Each sum runs along the depth in order, on every target.
void add_product(Rows<float> c, Rows<const float> a, Rows<const float> b, std::size_t rows, std::size_t depth);

}  // namespace onnxq::kernels
