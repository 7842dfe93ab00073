// x W = (x / s) (s W) for any factor s[k] on the axis that the product sums over. The factors move the rounding error
// to where it costs least, and need no data: a norm's gain and bias say which activations will be large.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "analyse/activations.h"
#include "analyse/weights.h"
#include "encode/encoders.h"

namespace onnxq {

struct Balance {
  DepthVector factors;     // Null if there is nothing to balance.
  DepthVector importance;  // For the search of block scales.
};

// The norm that feeds the products of `weight`.
std::optional<Norm> norm_before(const Weight& weight, const Usage& usage);

// Gives each weight's balance once for all variants, so that they can share encoders. Safe to call concurrently.
class Balancer {
 public:
  explicit Balancer(const Usage& usage) : usage_(usage) {}

  // Flattens the activations, whose channels all share one scale. Weights behind one norm get the same factors.
  Balance for_eight_bits(const Weight& weight);
  // Evens out the steps of the weight, which share a scale within a block, and favours those that meet large
  // activations. Reads the weight, or a sample of it.
  Balance for_blocks(const Weight& weight);

 private:
  const Usage& usage_;
  std::mutex mutex_;
  std::map<std::pair<TensorPtr, TensorPtr>, Balance> by_norm_;
  std::unordered_map<ValueId, Balance> by_weight_;
};

}  // namespace onnxq
