// Which inputs of a product are large, without data. A few rows of the model's own tables go through its norms, its
// feed-forward layers and its residual sums. Whatever mixes rows, as attention does, adds nothing to them. The channels
// that stand out are a habit of the weights more than of the input, so they show all the same.
#pragma once

#include <mutex>
#include <span>
#include <unordered_map>

#include "analyse/weights.h"
#include "base/workers.h"

namespace onnxq {

// Of the rows x that a weight is multiplied by. Each vector has a finite number for each step of the depth.
struct RehearsedInputs {
  DepthVector energy;  // The mean of x[k]^2, which is not zero throughout.
  DepthVector mean;
};

class Rehearsal {
 public:
  // Reads each weight on the way once. Until then nothing is known. No result depends on the threads.
  void run(const ModelGraph& model, const Usage& usage, std::span<const Weight> weights, Workers& workers);

  // Null if neither the rows nor a norm told anything.
  const RehearsedInputs* inputs_of(const Weight& weight) const;
  // As mean_magnitudes(), but a weight is read only once. Safe to call concurrently.
  DepthVector magnitudes_of(const Weight& weight) const;

 private:
  class Walk;

  std::unordered_map<ValueId, RehearsedInputs> inputs_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<ValueId, DepthVector> magnitudes_;
};

}  // namespace onnxq
