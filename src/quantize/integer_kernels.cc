#include "quantize/integer_kernels.h"

#include <cstdint>

namespace onnxq {
namespace {

// With fewer filters in a group, ConvInteger is no faster than float.
constexpr std::int64_t kLeastFilters = 64;
// Along one axis, ConvInteger gathers its windows slowly. With fewer products for each position than this, it takes
// longer than float natively at any length, and up to four times as long in onnxruntime 1.20.
constexpr std::int64_t kLeastSequenceElements = std::int64_t{1} << 16;

}  // namespace

bool suits_conv_integer(const Weight& weight, const Node& conv) {
  const Tensor& filters = *weight.tensor;
  const bool slides_along_sequence = filters.rank() == 3 && filters.dims.back() > 1;
  if (slides_along_sequence && filters.elements() < kLeastSequenceElements) return false;
  return weight.channel_count() / kLeastFilters >= conv.int_or("group", 1);
}

}  // namespace onnxq
