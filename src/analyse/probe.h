#pragma once

#include <mutex>
#include <unordered_map>

#include "encode/write_tensors.h"
#include "tensor/tensor.h"

namespace onnxq {

// What is known of the values of a stored float32 or float16 tensor.
struct ValueFacts {
  Extremes extremes;
  float largest_unmasked = 0;    // The largest finite magnitude among values above kMaskLevel.
  float smallest_nonzero = 0;    // In magnitude; 0 if all values are zero.
  bool has_mask_values = false;  // Some value is at or below kMaskLevel, -infinity included.
  bool whole_numbers = true;
  float root_mean_square = 0;  // Of the values that count in largest_unmasked.
};

// Exporters mask attention scores with -1e4, -1e9, the lowest float or -infinity.
inline constexpr float kMaskLevel = -1e4F;
// Beyond this ratio of the largest value to the typical one, 8 bits leave the typical one only a few levels.
inline constexpr float kHighestCrest = 64;

// The magnitude that no value of a table or a term is expected to pass. One that does, unseen by the sample, is a mask
// value or an outlier that would set the scale for all its neighbours.
float outlier_level(const ValueFacts& facts, bool is_table);

// Looks at values without a pass over the weights: small tensors are read whole, large ones are sampled. Plans are made
// on these facts; where encoding then meets an unsuited tensor, learn() corrects them and the plan is made again.
class Probe {
 public:
  // Safe to call concurrently. The tensor's bytes must outlive the probe.
  ValueFacts facts(const Tensor& tensor);
  // Returns false if that was known already.
  bool learn(const UnsuitedTensor& found);

 private:
  std::mutex mutex_;
  std::unordered_map<const Bytes*, ValueFacts> facts_;
  std::unordered_map<const Bytes*, Extremes> measured_;
};

}  // namespace onnxq
