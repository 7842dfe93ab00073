#pragma once

#include <cstddef>
#include <span>

namespace onnxq::kernels {

// A dense row-major matrix seen as channels, each a run of `depth` values that a product sums over.
struct Channels {
  std::span<const float> values;
  std::size_t count = 0;
  std::size_t depth = 0;
  bool are_rows = false;           // [count, depth], else [depth, count].
  std::span<const float> factors;  // One for each step of the depth, multiplied into every channel; or empty.
};

}  // namespace onnxq::kernels
