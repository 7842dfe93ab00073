// What the kernels share. Highway includes this file once for each target, hence the unusual guard.
#if defined(ONNXQ_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXQ_KERNELS_VECTORS_INL_H
#undef ONNXQ_KERNELS_VECTORS_INL_H
#else
#define ONNXQ_KERNELS_VECTORS_INL_H
#endif

#include "kernels/dispatch.h"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
inline constexpr FloatTag kF32;
inline constexpr hn::Rebind<std::int32_t, FloatTag> kI32;
inline constexpr hn::Rebind<std::uint32_t, FloatTag> kU32;
inline constexpr hn::Rebind<std::uint16_t, FloatTag> kU16;
inline constexpr hn::Rebind<std::uint8_t, FloatTag> kU8;
inline constexpr std::size_t kLanes = hn::MaxLanes(kF32);

using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<hn::Rebind<std::int32_t, FloatTag>>;

HWY_INLINE Floats all(float value) { return hn::Set(kF32, value); }
HWY_INLINE Ints all_ints(std::int32_t value) { return hn::Set(kI32, value); }
HWY_INLINE Ints bits_of(Floats values) { return hn::BitCast(kI32, values); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(kF32, bits); }

// Loads at most `count` elements. The other lanes are zero.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_some(Tag tag, const hn::TFromD<Tag>* from, std::size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(tag, from);
  std::array<hn::TFromD<Tag>, kLanes> padded{};
  std::copy_n(from, count, padded.begin());
  return hn::LoadU(tag, padded.data());
}

template <typename Tag>
HWY_INLINE void store_some(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* to, std::size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(values, tag, to);
  std::array<hn::TFromD<Tag>, kLanes> padded{};
  hn::StoreU(values, tag, padded.data());
  std::copy_n(padded.begin(), count, to);
}

// Copies `rows` rows of `columns` elements into as many columns of `to`.
HWY_INLINE void transpose_piece(const float* from, std::size_t from_stride, std::size_t rows, std::size_t columns,
                                float* to, std::size_t to_stride) {
  std::size_t square_rows = 0;
  std::size_t square_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  square_rows = rows / 4 * 4;
  square_columns = columns / 4 * 4;
  const hn::FixedTag<float, 4> four;
  for (std::size_t row = 0; row < square_rows; row += 4) {
    for (std::size_t column = 0; column < square_columns; column += 4) {
      const float* in = from + row * from_stride + column;
      const auto a = hn::LoadU(four, in);
      const auto b = hn::LoadU(four, in + from_stride);
      const auto c = hn::LoadU(four, in + 2 * from_stride);
      const auto d = hn::LoadU(four, in + 3 * from_stride);
      const auto ac_low = hn::InterleaveLower(four, a, c);
      const auto bd_low = hn::InterleaveLower(four, b, d);
      const auto ac_high = hn::InterleaveUpper(four, a, c);
      const auto bd_high = hn::InterleaveUpper(four, b, d);
      float* out = to + column * to_stride + row;
      hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, out + to_stride);
      hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, out + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, out + 3 * to_stride);
    }
  }
#endif
  if (square_rows == rows && square_columns == columns) return;
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = row < square_rows ? square_columns : 0; column < columns; ++column) {
      std::memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(float));
    }
  }
}

}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
