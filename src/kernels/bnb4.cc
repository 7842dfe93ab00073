#include "kernels/bnb4.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bnb4.cc"
#include <hwy/foreach_target.h>

#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxq::kernels::HWY_NAMESPACE {
namespace {

// The borders between levels, to the last bit as onnxruntime has them.
constexpr std::array kNf4Borders{-0.84809643F, -0.6106329F,   -0.45999527F, -0.33967942F, -0.2346074F,
                                 -0.13791174F, -0.045525018F, 0.03979015F,  0.120255254F, 0.20352125F,
                                 0.29201376F,  0.38931254F,   0.5016634F,   0.6427869F,   0.8614784F};
constexpr std::array kFp4Borders{0.00260417F, 0.0859375F, 0.20833333F, 0.29166667F, 0.4166667F, 0.583333F, 0.8333333F};
// The code of the magnitudes beyond each border.
constexpr std::array kFp4Codes{1, 6, 7, 4, 5, 2, 3};

HWY_INLINE Ints where_above(Floats values, float border, int code, Ints otherwise) {
  return hn::IfThenElse(hn::RebindMask(kI32, hn::Gt(values, all(border))), all_ints(code), otherwise);
}

// For each round of a binary search, the border to try next after each outcome of the rounds before.
constexpr auto kNf4Rounds = [] {
  std::array<std::array<float, 16>, 4> rounds{};
  for (std::size_t round = 0; round < rounds.size(); ++round) {
    for (std::size_t i = 0; i < (1U << round); ++i) rounds[round][i] = kNf4Borders[(2 * i + 1) * (8U >> round) - 1];
  }
  return rounds;
}();

// The number of borders below each value.
HWY_INLINE Ints nf4_codes(Floats values) {
  Ints codes = all_ints(0);
  if constexpr (kLanes >= 8) {
    codes = where_above(values, kNf4Rounds[0][0], 1, codes);
    for (std::size_t round = 1; round < kNf4Rounds.size(); ++round) {
      const Floats borders =
          hn::TableLookupLanes(hn::LoadU(kF32, kNf4Rounds[round].data()), hn::IndicesFromVec(kF32, codes));
      codes = hn::Sub(hn::Add(codes, codes), bits_of(hn::VecFromMask(kF32, hn::Gt(values, borders))));
    }
  } else {
#pragma GCC unroll 15
    for (const float border : kNf4Borders) {
      codes = hn::Sub(codes, bits_of(hn::VecFromMask(kF32, hn::Gt(values, all(border)))));
    }
  }
  return codes;
}

HWY_INLINE Ints fp4_codes(Floats values) {
  Ints codes = all_ints(0);
#pragma GCC unroll 7
  for (std::size_t i = 0; i < kFp4Borders.size(); ++i) {
    codes = where_above(hn::Abs(values), kFp4Borders[i], kFp4Codes[i], codes);
  }
  return hn::Or(codes, where_above(hn::Neg(values), 0, 8, all_ints(0)));
}

template <bool kNormalFloat>
void encode_as(const Channels& channels, std::size_t block_size, std::uint32_t* codes, float* absmax) {
  constexpr std::size_t kPerWord = 8;
  const std::size_t blocks = channels.depth / block_size;
  const std::size_t words = block_size / kPerWord;
  Panel panel;
  for_each_panel(channels, blocks, [&](std::size_t channel, std::size_t block) HWY_ATTR {
    panel.load(channels, channel, block * block_size, block_size);
    Floats largest = all(0);
    for (std::size_t step = 0; step < block_size; ++step) largest = hn::Max(largest, hn::Abs(panel.at(step)));
    const std::size_t index = channel * blocks + block;
    scatter(bits_of(largest), panel.lanes(), absmax + index, blocks);

    const Floats inverse = reciprocal(largest);
    for (std::size_t word = 0; word < words; ++word) {
      Ints packed = all_ints(0);
      for (std::size_t i = kPerWord; i-- > 0;) {
        const Floats values = hn::Mul(panel.at(word * kPerWord + (i ^ 1U)), inverse);
        packed = hn::Or(hn::ShiftLeft<4>(packed), kNormalFloat ? nf4_codes(values) : fp4_codes(values));
      }
      scatter(packed, panel.lanes(), codes + index * words + word, blocks * words);
    }
  });
}

void encode_bnb4(const Channels& channels, std::size_t block_size, bool normal_float, std::uint32_t* codes,
                 float* absmax) {
  (normal_float ? encode_as<true> : encode_as<false>)(channels, block_size, codes, absmax);
}

}  // namespace
}  // namespace onnxq::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq::kernels {

HWY_EXPORT(encode_bnb4);

void encode_bnb4(const Channels& channels, std::size_t block_size, bool normal_float, std::span<std::uint32_t> codes,
                 std::span<float> absmax) {
  ONNXQ_DISPATCH(encode_bnb4)(channels, block_size, normal_float, codes.data(), absmax.data());
}

}  // namespace onnxq::kernels
#endif
