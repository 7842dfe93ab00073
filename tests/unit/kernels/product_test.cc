#include "kernels/product.h"

#include <gtest/gtest.h>

#include "kernels/reference.h"

namespace onnxq::reference {
namespace {

using kernels::kStrip;

TEST(ProductKernel, MatchesTheScalarVersionAndLeavesThePaddingAlone) {
  constexpr std::size_t kStride = kStrip + 3;
  for (const std::size_t rows : {1U, 4U, 7U}) {
    for (const std::size_t depth : {0U, 1U, 200U}) {
      const Floats a = gaussian(rows * (depth + 1), 1);
      const Floats b = heavy_tailed((depth + 1) * kStride, 2);
      const Floats before = gaussian(rows * kStride, 3);
      Floats expected = before;
      for (std::size_t at = 0; at < rows * kStrip; ++at) {
        const std::size_t row = at / kStrip;
        const std::size_t column = at % kStrip;
        for (std::size_t step = 0; step < depth; ++step) {
          expected[row * kStride + column] += a[row * (depth + 1) + step] * b[step * kStride + column];
        }
      }
      for_each_simd_target([&] {
        Floats c = before;
        kernels::add_product({c.data(), kStride}, {a.data(), depth + 1}, {b.data(), kStride}, rows, depth);
        EXPECT_EQ(bytes_of(c), bytes_of(expected)) << rows << " x " << depth;
      });
    }
  }
}

}  // namespace
}  // namespace onnxq::reference
