// What a float model's values were on sample inputs. Values that share a name, as in two branches, share an entry.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

// Of the rows x that a weight is multiplied by. Each vector has one finite number for each step of the depth.
struct InputStatistics {
  std::int64_t rows = 0;      // How many were seen; at least one.
  std::vector<float> energy;  // The mean of x[k]^2.
  std::vector<float> reach;   // The largest |x[k]|.
  BytesPtr hessian;           // The mean of x[j] x[k] for k <= j, row by row, in float32; or null.
  // If the weight was reordered since: the step that each of the Hessian's is now.
  std::shared_ptr<const std::vector<std::size_t>> hessian_steps;
};

struct ValueRange {
  float low = 0;  // Either may be infinite.
  float high = 0;
};

struct Statistics {
  // By the name of the weight. Weights that are multiplied by the same values share an object.
  std::unordered_map<std::string, std::shared_ptr<const InputStatistics>> inputs;
  std::unordered_map<std::string, ValueRange> ranges;
  // float32 [bins, 2]: a value, and how often values near it were seen.
  std::unordered_map<std::string, TensorPtr> histograms;
  // float32 [channels]: the mean of each channel of a feature map.
  std::unordered_map<std::string, TensorPtr> means;

  // Follows a weight whose depth was cut into equal parts, of which part i is now the former part order[i].
  void reorder_inputs(const std::string& weight, const Dims& order);

  // These give null for what was not observed.
  const InputStatistics* input_of(const std::string& weight) const;
  const ValueRange* range_of(const std::string& value) const;
  const Tensor* histogram_of(const std::string& value) const;
  const Tensor* means_of(const std::string& value) const;

  // For each value, the largest magnitude that was seen, or kUnobserved.
  std::vector<float> magnitudes(const Values& values) const;
};

inline constexpr float kUnobserved = -1;

}  // namespace onnxq
