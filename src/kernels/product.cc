#include "kernels/product.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cc"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

// With four rows, these fill half of the registers with sums.
constexpr std::size_t kVectors = kLanes == 16 ? 4 : 2;
constexpr std::size_t kTileRows = 4;
// This much of b stays in the first cache while all rows pass over it.
constexpr std::size_t kCachedDepth = 96;

template <std::size_t kRows>
HWY_INLINE void add_tile(Rows<float> c, Rows<const float> a, Rows<const float> b, std::size_t depth) {
  std::array<Floats, kRows * kVectors> sums;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = hn::LoadU(kF32, c[i / kVectors] + i % kVectors * kLanes);
  for (std::size_t step = 0; step < depth; ++step) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] = hn::Add(sums[i], hn::Mul(all(a[i / kVectors][step]), hn::LoadU(kF32, b[step] + i % kVectors * kLanes)));
    }
  }
#pragma GCC unroll 16
  for (std::size_t i = 0; i < sums.size(); ++i) hn::StoreU(sums[i], kF32, c[i / kVectors] + i % kVectors * kLanes);
}

template <std::size_t kRows>
HWY_INLINE void add_rows(Rows<float> c, Rows<const float> a, Rows<const float> b, std::size_t depth) {
  for (std::size_t column = 0; column < kStrip; column += kVectors * kLanes) {
    add_tile<kRows>({c.first + column, c.stride}, a, {b.first + column, b.stride}, depth);
  }
}

void add_product(Rows<float> c, Rows<const float> a, Rows<const float> b, std::size_t rows, std::size_t depth) {
  for (std::size_t step = 0; step < depth; step += kCachedDepth) {
    const std::size_t steps = std::min(kCachedDepth, depth - step);
    std::size_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) {
      add_rows<kTileRows>({c[row], c.stride}, {a[row] + step, a.stride}, {b[step], b.stride}, steps);
    }
    for (; row < rows; ++row) add_rows<1>({c[row], c.stride}, {a[row] + step, a.stride}, {b[step], b.stride}, steps);
  }
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(add_product);

void add_product(Rows<float> c, Rows<const float> a, Rows<const float> b, std::size_t rows, std::size_t depth) {
  ONNXQ_DISPATCH(add_product)(c, a, b, rows, depth);
}

}  // namespace onnxq::kernels
#endif
