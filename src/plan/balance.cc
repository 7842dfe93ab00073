// The exponents and bounds measured best on real models (docs/modes.md). They are multiples of a quarter, since square
// roots give the same bits everywhere and pow() does not.
#include "plan/balance.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "analyse/depth_profile.h"

namespace onnxq {
namespace {

float fourth_root(float value) { return std::sqrt(std::sqrt(value)); }
float three_quarters_power(float value) { return std::sqrt(value) * fourth_root(value); }

DepthVector shared(std::vector<float> values) { return std::make_shared<const std::vector<float>>(std::move(values)); }

}  // namespace

std::optional<Norm> norm_before(const Weight& weight, const Usage& usage) {
  const Reader* product = weight.reader(Role::kProduct);
  if (product == nullptr || product->node->int_or("transA", 0) != 0) return std::nullopt;
  return find_norm(usage, product->node->input(0), weight.depth());
}

Balance Balancer::for_eight_bits(const Weight& weight) {
  const std::optional<Norm> norm = norm_before(weight, usage_);
  if (!norm) return {};
  const std::scoped_lock lock(mutex_);
  Balance& balance = by_norm_[{norm->gain, norm->bias}];
  if (!balance.factors) {
    std::vector<float> factors = activation_profile(*norm);
    for (float& factor : factors) factor = three_quarters_power(std::clamp(factor, 0.25F, 16.0F));
    balance.factors = shared(std::move(factors));
  }
  return balance;
}

Balance Balancer::for_blocks(const Weight& weight) {
  const Reader* product = weight.reader(Role::kProduct);
  if (product == nullptr) return {};
  std::unique_lock lock(mutex_);
  if (const auto known = by_weight_.find(weight.value); known != by_weight_.end()) return known->second;
  lock.unlock();

  std::vector<float> factors = weight_profile(weight);
  std::vector<float> importance(factors.size(), 1);
  if (const std::optional<Norm> norm = norm_before(weight, usage_)) importance = activation_profile(*norm);
  // An output head's error reaches the result undamped, so it follows the activations more closely.
  const bool is_head = weight.reader(Role::kLookup) != nullptr || usage_.is_output(product->node->output());
  for (std::size_t step = 0; step < factors.size(); ++step) {
    const float own = std::clamp(factors[step], 0.25F, 4.0F);
    const float activation = std::clamp(importance[step], 1.0F, 16.0F);
    const float favour = is_head ? activation : std::sqrt(activation);
    factors[step] = std::sqrt(favour) / three_quarters_power(own);
    importance[step] = favour * std::sqrt(own);
  }

  lock.lock();
  return by_weight_.try_emplace(weight.value, Balance{shared(std::move(factors)), shared(std::move(importance))})
      .first->second;
}

}  // namespace onnxq
