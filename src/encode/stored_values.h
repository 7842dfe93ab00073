// Reading the values of stored float32 and float16 tensors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/workers.h"
#include "tensor/tensor.h"

namespace onnxq {

// Fills `out` with the elements from index `first` on.
void read_floats(const Tensor& tensor, std::int64_t first, std::span<float> out);
// All the elements: for small tensors.
std::vector<float> read_floats(const Tensor& tensor);

// A stored float32, float16 or bfloat16 tensor as a float32 one, which is widened as it is read.
TensorPtr widened(const TensorPtr& tensor);

// Two tensors of one type. If `transposed`, they are matrices of mirrored shapes; else they have one size.
struct Comparison {
  TensorPtr a;
  TensorPtr b;
  bool transposed = false;
};

// For each comparison, whether b holds the very bits of a, or of its transpose. Runs in tiles, like write_tensors().
std::vector<bool> compare_tensors(std::span<const Comparison> comparisons, Workers& workers);
std::vector<bool> compare_tensors(std::span<const Comparison> comparisons, Workers& workers, std::uint64_t memory_each);

}  // namespace onnxq
