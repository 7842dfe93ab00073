#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/graph.h"

namespace onnxq::half {

// What an operator does to the range and the precision of its values, which its schema does not say.
enum class Effect : std::uint8_t {
  kOther,      // Gives values about as large as it reads.
  kMove,       // Only copies values.
  kFill,       // ConstantOfShape and SequenceEmpty.
  kCast,       // From or to something other than float32 and float16.
  kProduct,    // Sums products, usually with a weight. This is where float16 pays.
  kRecurrent,  // The same, with a bounded result.
  kAttention,  // Holds a softmax, and perhaps takes a mask.
  kSum,        // Also the minimum and the maximum.
  kClip,
  kMultiply,
  kDivide,
  kPower,
  kSquareRoot,
  kReciprocal,
  kExponential,
  kLogarithm,
  kReduction,  // Sums over a whole axis.
  kNorm,       // Computes statistics of its input.
  kRescale,    // BatchNormalization, whose statistics are constants.
  kSoftmax,
  kBounded,  // Gives values of about 1 at most.
  kPeriodic,
  kRounding,
  kCounting,   // Gives values that need every digit: ranges, running sums, spectra and fixed-point numbers.
  kState,      // Carries a value from one turn of a loop to the next.
  kFloatOnly,  // Its schema allows float16, but runtimes fail on it or overflow inside it.
};

Effect effect_of(const Node& node);

inline bool is_product(Effect effect) {
  return effect == Effect::kProduct || effect == Effect::kRecurrent || effect == Effect::kAttention;
}

// Whether it is a norm of the sum of its first two inputs. Every runtime takes its statistics in float32.
bool is_norm_of_sum(const Node& node);
// The output that gives that sum.
inline constexpr std::size_t kSumOutput = 3;

// Whether the Transformers.js script leaves the operator in float32 unasked.
bool script_blocks(const Node& node);

// Whether the node is a fused attention whose first three inputs are query, key and value, and carry no mask.
inline bool takes_projections(const Node& node) {
  return node.is_microsoft("MultiHeadAttention") ||
         (node.is_microsoft("GroupQueryAttention") && node.input(2) != kAbsent);
}

}  // namespace onnxq::half
