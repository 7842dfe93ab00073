// x W = (x / s) (s W) for any factor s[k] on the axis that the product sums over. The factors move the rounding error
// to where it costs least. A calibration says which activations will be large; without one, a rehearsal does.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analyse/activations.h"
#include "analyse/weights.h"
#include "encode/encoders.h"
#include "quantize/plan.h"

namespace onnxq {

struct Balance {
  DepthVector factors;     // Null if there is nothing to balance.
  DepthVector importance;  // For the search of block scales.
  Hessian hessian;         // For error feedback.
  DepthVector mean;        // Of the inputs, for error feedback without a Hessian.
};

// The norm that feeds the products of `weight`.
std::optional<Norm> norm_before(const Weight& weight, const Usage& usage);

// Gives each weight's balance once for all variants, so that they can share encoders. Safe to call concurrently.
class Balancer {
 public:
  // With `shares`, weights that are multiplied by one value get the same factors, which are then applied only once.
  Balancer(const AnalysedModel& analysed, bool shares);

  // May read the weight, or a sample of it.
  Balance balance(const Weight& weight, const Scheme& scheme);
  // These views are kept too: of a float32 matrix with each channel divided by its factor, and of several side by side.
  TensorPtr with_channels_divided(const Weight& weight, const DepthVector& factors);
  TensorPtr joined(const std::vector<TensorPtr>& matrices, Axis channels);

 private:
  // For 8 bits, flattens the activations, whose channels all share one scale. For blocks, evens out the steps of the
  // weight, which share a scale within a block, and favours those that meet large activations.
  Balance from_rehearsal(const Weight& weight, bool is_eight_bit);
  // Evens out the steps of the weight entirely, and with them the features of an input that differ widely in size.
  Balance for_uneven_input(const Weight& weight);
  // As from_rehearsal(), from statistics. Weights with the same inputs get the same factors, which their producer can
  // then apply.
  DepthVector calibrated_factors(const InputStatistics& inputs, bool is_eight_bit);
  std::vector<float> mean_profile(const std::vector<const Weight*>& weights) const;

  const AnalysedModel& analysed_;
  std::unordered_map<const InputStatistics*, std::vector<const Weight*>> fed_by_;
  std::unordered_map<ValueId, std::vector<const Weight*>> siblings_;  // By the value that they are multiplied by.
  std::mutex mutex_;
  std::map<std::pair<ValueId, DepthVector>, TensorPtr> views_;
  std::map<std::vector<TensorPtr>, TensorPtr> joined_;
  std::map<std::pair<ValueId, bool>, Balance> by_weight_;  // The first of a group stands for all.
  std::unordered_map<ValueId, Balance> uneven_;
  std::map<std::pair<const InputStatistics*, bool>, DepthVector> by_inputs_;
};

}  // namespace onnxq
