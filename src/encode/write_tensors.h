#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/workers.h"
#include "onnxq/sink.h"
#include "tensor/tensor.h"

namespace onnxq {

// Bytes that belong at an offset of an output file: a copy of `bytes` if that is set, else a part of `encoder`.
struct Placement {
  BytesPtr bytes;
  std::shared_ptr<const Encoder> encoder;
  int part = 0;
  Sink::Writer* file = nullptr;
  std::uint64_t offset = 0;
};

// The extremes of a tensor's values.
struct Extremes {
  float largest_finite = 0;  // In magnitude.
  bool has_nan = false;
  bool has_infinity = false;
};

// Whether float16 serves a tensor of this largest magnitude, or its block scales: it neither overflows nor is all tiny.
inline bool suits_half(float largest_finite) {
  return largest_finite == 0 || (largest_finite >= 0x1p-12F && largest_finite <= 65504);
}

// A source whose values turned out not to suit a form that was asked of it, so that its output is of no use. NaN and
// infinity suit only half() with `may_clamp` and transposed(). The other forms with float16 results need suits_half(),
// unless the source is float16 itself.
struct UnsuitedTensor {
  TensorPtr source;
  Extremes extremes;  // Of the whole source.
};

// Fills every placement, in tile jobs within the workers' memory budget. A job reads a tile of a source once and gives
// it to all the encoders of that source. The bytes do not depend on the threads, the budget or the instruction set.
// Returns the tensors whose values do not suit their encoder, in order of first placement.
std::vector<UnsuitedTensor> write_tensors(std::span<const Placement> placements, Workers& workers);
// The same with a budget for each worker that may be smaller than Workers ever gives, so small sources have many tiles.
std::vector<UnsuitedTensor> write_tensors(std::span<const Placement> placements, Workers& workers,
                                          std::uint64_t memory_each);

}  // namespace onnxq
