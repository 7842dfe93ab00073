#include "kernels/elements.h"

#include <bit>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elements.cc"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

// Float16 is converted in integers: the instructions for it differ between targets in rounding and in NaN payloads.
constexpr std::int32_t kInfinity = 0x7F800000;
constexpr std::int32_t kHalfInfinity = 0x7C00;
constexpr std::int32_t kBiasGap = (127 - 15) << 23;

HWY_INLINE Floats widened(Ints half) {
  const Ints magnitude = hn::And(half, all_ints(0x7FFF));
  const Ints normal = hn::Add(hn::ShiftLeft<13>(magnitude), all_ints(kBiasGap));
  const Ints subnormal = bits_of(hn::Mul(hn::ConvertTo(kF32, magnitude), all(0x1p-24F)));
  Ints bits = hn::IfThenElse(hn::Lt(magnitude, all_ints(0x400)), subnormal, normal);
  bits = hn::IfThenElse(hn::Lt(magnitude, all_ints(kHalfInfinity)), bits, hn::Or(bits, all_ints(kInfinity)));
  return from_bits(hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(half, magnitude))));
}

HWY_INLINE Ints narrowed(Floats values, Ints least, Ints greatest) {
  const Ints magnitude = bits_of(hn::Abs(values));
  const Ints clamped = hn::Min(hn::Max(magnitude, least), greatest);
  const Ints odd = hn::And(hn::ShiftRight<13>(clamped), all_ints(1));
  const Ints normal = hn::ShiftRight<13>(hn::Add(hn::Add(clamped, all_ints(0xFFF - kBiasGap)), odd));
  // The last place of 0.5 is worth the least float16, so adding it rounds a subnormal.
  const Ints subnormal = hn::Sub(bits_of(hn::Add(from_bits(clamped), all(0.5F))), bits_of(all(0.5F)));
  Ints half = hn::IfThenElse(hn::Lt(clamped, bits_of(all(0x1p-14F))), subnormal, normal);
  half = hn::IfThenZeroElse(hn::Eq(magnitude, all_ints(0)), half);

  const auto special = hn::Gt(magnitude, all_ints(kInfinity - 1));
  if (HWY_UNLIKELY(!hn::AllFalse(kI32, special))) {
    const Ints is_nan = hn::IfThenElseZero(hn::Gt(magnitude, all_ints(kInfinity)), all_ints(1));
    const Ints payload = hn::Max(hn::And(hn::ShiftRight<13>(magnitude), all_ints(0x3FF)), is_nan);
    half = hn::IfThenElse(special, hn::Or(payload, all_ints(kHalfInfinity)), half);
  }
  return hn::Or(half, hn::And(hn::ShiftRight<16>(bits_of(values)), all_ints(0x8000)));
}

void widen_halves(const std::uint16_t* halves, std::size_t size, float* out) {
  for (std::size_t i = 0; i < size; i += kLanes) {
    store_some(widened(hn::PromoteTo(kI32, load_some(kU16, halves + i, size - i))), kF32, out + i, size - i);
  }
}

void widen_bfloats(const std::uint16_t* bfloats, std::size_t size, float* out) {
  for (std::size_t i = 0; i < size; i += kLanes) {
    const Ints bits = hn::ShiftLeft<16>(hn::PromoteTo(kI32, load_some(kU16, bfloats + i, size - i)));
    store_some(from_bits(bits), kF32, out + i, size - i);
  }
}

void round_to_halves(const float* values, std::size_t size, std::uint16_t* out, float least, float greatest) {
  const Ints least_bits = bits_of(all(least));
  const Ints greatest_bits = bits_of(all(std::min(greatest, 65520.0F)));  // The least that rounds to infinity.
  for (std::size_t i = 0; i < size; i += kLanes) {
    const Ints half = narrowed(load_some(kF32, values + i, size - i), least_bits, greatest_bits);
    store_some(hn::TruncateTo(kU16, hn::BitCast(kU32, half)), kU16, out + i, size - i);
  }
}

// As integers, magnitudes keep their order and NaN lies beyond infinity.
float largest_magnitude(const float* values, std::size_t size) {
  Ints even = all_ints(0);
  Ints odd = even;
  std::size_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even = hn::Max(even, bits_of(hn::Abs(hn::LoadU(kF32, values + i))));
    odd = hn::Max(odd, bits_of(hn::Abs(hn::LoadU(kF32, values + i + kLanes))));
  }
  for (; i < size; i += kLanes) even = hn::Max(even, bits_of(hn::Abs(load_some(kF32, values + i, size - i))));
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kI32, hn::Max(even, odd))));
}

// Squares of a cache line each way go through a buffer, so that lines are read and written whole whatever the strides.
void transpose(const float* values, std::size_t rows, std::size_t columns, std::size_t stride, float* out) {
  constexpr std::size_t kSide = 16;
  constexpr std::size_t kStrip = 8 * kSide;
  HWY_ALIGN std::array<float, kSide * kSide> square{};
  for (std::size_t strip = 0; strip < columns; strip += kStrip) {
    for (std::size_t row = 0; row < rows; row += kSide) {
      for (std::size_t column = strip; column < std::min(columns, strip + kStrip); column += kSide) {
        const float* from = values + row * stride + column;
        float* to = out + column * rows + row;
        if (row + kSide > rows || column + kSide > columns) {
          transpose_piece(from, stride, std::min(kSide, rows - row), std::min(kSide, columns - column), to, rows);
          continue;
        }
        transpose_piece(from, stride, kSide, kSide, square.data(), kSide);
        for (std::size_t i = 0; i < kSide; ++i) std::memcpy(to + i * rows, &square[i * kSide], kSide * sizeof(float));
      }
    }
  }
}

// Four rounds of interleaving row i with row i + 8 transpose sixteen rows of sixteen bytes.
void transpose_bytes(const std::uint8_t* values, std::size_t rows, std::size_t columns, std::uint8_t* out) {
  std::size_t square_rows = 0;
  std::size_t square_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr std::size_t kSide = 16;
  constexpr std::size_t kStrip = 4 * kSide;
  square_rows = rows / kSide * kSide;
  square_columns = columns / kSide * kSide;
  const hn::FixedTag<std::uint8_t, kSide> tag;
  using Square = std::array<hn::Vec<decltype(tag)>, kSide>;
  for (std::size_t strip = 0; strip < square_rows; strip += kStrip) {
    for (std::size_t column = 0; column < square_columns; column += kSide) {
      for (std::size_t row = strip; row < std::min(square_rows, strip + kStrip); row += kSide) {
        Square square;
        for (std::size_t i = 0; i < kSide; ++i) square[i] = hn::LoadU(tag, values + (row + i) * columns + column);
        for (int round = 0; round < 4; ++round) {
          const Square before = square;
          for (std::size_t i = 0; i < kSide / 2; ++i) {
            square[2 * i] = hn::InterleaveLower(tag, before[i], before[i + kSide / 2]);
            square[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + kSide / 2]);
          }
        }
        for (std::size_t i = 0; i < kSide; ++i) hn::StoreU(square[i], tag, out + (column + i) * rows + row);
      }
    }
  }
#endif
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = row < square_rows ? square_columns : 0; column < columns; ++column) {
      out[column * rows + row] = values[row * columns + column];
    }
  }
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(widen_halves);
HWY_EXPORT(widen_bfloats);
HWY_EXPORT(round_to_halves);
HWY_EXPORT(largest_magnitude);
HWY_EXPORT(transpose);
HWY_EXPORT(transpose_bytes);

void widen_halves(std::span<const std::uint16_t> halves, std::span<float> out) {
  ONNXQ_DISPATCH(widen_halves)(halves.data(), halves.size(), out.data());
}

void widen_bfloats(std::span<const std::uint16_t> bfloats, std::span<float> out) {
  ONNXQ_DISPATCH(widen_bfloats)(bfloats.data(), bfloats.size(), out.data());
}

void round_to_halves(std::span<const float> values, std::span<std::uint16_t> out, float least, float greatest) {
  ONNXQ_DISPATCH(round_to_halves)(values.data(), values.size(), out.data(), least, greatest);
}

float largest_magnitude(std::span<const float> values) {
  return ONNXQ_DISPATCH(largest_magnitude)(values.data(), values.size());
}

void transpose(std::span<const float> values, std::size_t rows, std::size_t columns, std::size_t stride,
               std::span<float> out) {
  ONNXQ_DISPATCH(transpose)(values.data(), rows, columns, stride, out.data());
}

void transpose_bytes(std::span<const std::uint8_t> values, std::size_t rows, std::span<std::uint8_t> out) {
  ONNXQ_DISPATCH(transpose_bytes)(values.data(), rows, values.size() / rows, out.data());
}

}  // namespace onnxq::kernels
#endif
