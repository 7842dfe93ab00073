// Rounding with error feedback (GPTQ). A channel's error e = w - q costs e' H e, where H is the mean of x x' over the
// inputs x. With H factored, that is the sum over j of pivot[j] (e[j] + sum over i < j of coefficient[j][i] e[i])^2.
// So step j is rounded not from w[j] but from w[j] plus that inner sum, and only its own rounding error is left.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/blocks.h"
#include "kernels/product.h"

namespace onnxq::kernels {

// All but `order` are indexed by turn.
struct Feedback {
  std::span<const std::uint32_t> order;  // The step of each turn. The steps of a block take consecutive turns.
  std::span<const float> pivots;
  Rows<const float> coefficients;
};

// The floats of work space that encode_with_feedback() needs.
constexpr std::size_t feedback_work_size(std::size_t depth, std::size_t block_size) {
  return (depth + 4 * block_size) * kStrip;
}

// As encode_blocks(), for whole channels whose values suit float16 and whose scales are rounded to it.
void encode_with_feedback(const Channels& channels, const BlockCodecat& format, const Feedback& feedback,
                          std::span<float> work, const BlockOutput& out);

}  // namespace onnxq::kernels
