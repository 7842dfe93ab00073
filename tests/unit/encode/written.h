// Sources to encode, and the bytes that write_tensors() gives for them.
#pragma once

#include <cstdint>
#include <vector>

#include "encode/encoders.h"
#include "encode/write_tensors.h"
#include "kernels/reference.h"

namespace onnxq::reference {

// Behaves like a tensor in a file. For float16 the values are rounded.
TensorPtr source_of(const Floats& values, Dims dims, ElementType type = ElementType::kFloat);

struct Reads {
  std::uint64_t bytes = 0;
  std::uint64_t longest = 0;
};

// What has been read so far from a result of source_of().
Reads reads_of(const Tensor& source);

inline constexpr std::uint64_t kAmpleMemory = std::uint64_t{128} << 20;

struct Written {
  std::vector<Octets> tensors;
  std::vector<UnsuitedTensor> unsuited;
};

// Through a real file, with `memory` for each thread. Fails the test if a byte between two tensors is touched.
Written written(const std::vector<TensorPtr>& tensors, std::uint64_t memory = kAmpleMemory, unsigned threads = 1);

Floats floats_in(const Octets& bytes);

}  // namespace onnxq::reference
