// The exponents and bounds measured best on real models (docs/modes.md, docs/calibration.md). They are multiples of a
// quarter, since square roots give the same bits everywhere and pow() does not.
#include "quantize/balance.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "analyse/depth_profile.h"
#include "encode/stored_values.h"
#include "quantize/sensitive_weights.h"
#include "tensor/views.h"

namespace onnxq {
namespace {

constexpr double kLeastEnergyShare = 0.02;  // Of the median.
constexpr double kUnseenRows = 32;          // Each step is granted this many more rows of the median energy.
constexpr float kLeastShrinkage = 0.02F;
constexpr std::ptrdiff_t kStepsPerOutlier = 32;
constexpr float kHighestLevel = 0x1p20F;
constexpr float kRehearsedFloor = 0.5F;  // Of the typical energy.
constexpr float kTrustInMean = 0.875F;
constexpr float kMeanOfFeatureMaps = 0.5F;  // In units of their deviation.
constexpr float kLargestFactor = 0x1p30F;

float fourth_root(float value) { return std::sqrt(std::sqrt(value)); }
float three_quarters_power(float value) { return std::sqrt(value) * fourth_root(value); }

DepthVector shared(std::vector<float> values) { return std::make_shared<const std::vector<float>>(std::move(values)); }

bool has_table(const std::vector<const Weight*>& weights) {
  return std::ranges::any_of(weights, [](const Weight* weight) { return weight->reader(Role::kLookup) != nullptr; });
}

// The energy that every step is granted, whatever was seen. Few rows miss the steps that are rarely active, and a
// table's rows are also looked up, where all steps count alike.
float energy_floor(const InputStatistics& inputs, bool is_table) {
  std::vector<float> energy = inputs.energy;
  std::erase(energy, 0.0F);
  const auto middle = energy.begin() + std::ssize(energy) / 2;
  std::ranges::nth_element(energy, middle);
  const double share = (is_table ? 1 : kLeastEnergyShare) + kUnseenRows / static_cast<double>(inputs.rows);
  return static_cast<float>(std::clamp(std::max(*middle * share, std::ranges::max(energy) * 1e-9), 1e-30, 1e30));
}

// With few rows for its depth, most of a Hessian's correlations are noise, and feedback would fit the noise.
float shrinkage(const InputStatistics& inputs) {
  const auto depth = static_cast<float>(inputs.energy.size());
  return std::max(kLeastShrinkage, depth / (depth + 2 * static_cast<float>(inputs.rows)));
}

// A few rows leave most steps behind a rectifier at zero, so this is no median but the mean of all except the greatest.
float typical_energy(std::vector<float> energy) {
  std::ranges::sort(energy);
  const auto greatest = energy.end() - std::ssize(energy) / kStepsPerOutlier;
  const float mean = std::accumulate(energy.begin(), greatest, 0.0F) / static_cast<float>(greatest - energy.begin());
  return std::max(mean, energy.back() / kHighestLevel);
}

// Each step's energy in units of the typical one, with a floor for what the rehearsal missed.
std::vector<float> levels_of(const RehearsedInputs* inputs, std::int64_t depth) {
  if (inputs == nullptr) return std::vector<float>(static_cast<std::size_t>(depth), 1);
  std::vector<float> levels = *inputs->energy;
  const float unit = typical_energy(levels);
  for (float& level : levels) level = level / unit + kRehearsedFloor;
  return levels;
}

// The root of each level over their median, within bounds.
std::vector<float> sizes_of(const std::vector<float>& levels) {
  std::vector<float> sizes = relative_to_median(levels);
  for (float& size : sizes) size = std::clamp(std::sqrt(size), 0.25F, 256.0F);
  return sizes;
}

// A weight has usually learned to be small where a norm's gain is large, so those steps bear more.
DepthVector for_dense_eight_bits(const std::vector<float>& levels, const std::optional<Norm>& norm, bool is_output) {
  std::vector<float> factors = sizes_of(levels);
  std::vector<float> gains = norm ? read_floats(*norm->gain) : std::vector<float>(factors.size(), 1);
  for (float& gain : gains) gain = std::abs(gain);
  gains = relative_to_median(std::move(gains));
  for (std::size_t step = 0; step < factors.size(); ++step) {
    factors[step] = (is_output ? fourth_root(factors[step]) : std::sqrt(factors[step])) *
                    fourth_root(std::clamp(gains[step], 0.25F, 16.0F));
  }
  return shared(std::move(factors));
}

DepthVector for_sparse_eight_bits(const std::vector<float>& levels, const std::vector<float>& own) {
  std::vector<float> factors = sizes_of(levels);
  for (std::size_t step = 0; step < factors.size(); ++step)
    factors[step] = fourth_root(factors[step]) / std::sqrt(std::clamp(own[step], 0.25F, 4.0F));
  return shared(std::move(factors));
}

// Only the mean that reaches the head of a vocabulary is rehearsed well enough to be worth feeding errors back.
Balance for_blocks(const RehearsedInputs* inputs, const std::vector<float>& own, bool feeds_back) {
  std::vector<float> importance = levels_of(inputs, std::ssize(own));
  std::vector<float> factors = sizes_of(importance);
  std::vector<float> mean = inputs != nullptr && feeds_back ? *inputs->mean : std::vector<float>();
  const float unit = mean.empty() ? 1 : std::sqrt(typical_energy(*inputs->energy));
  for (std::size_t step = 0; step < own.size(); ++step) {
    factors[step] = fourth_root(factors[step]) / three_quarters_power(std::clamp(own[step], 0.25F, 4.0F));
    if (!mean.empty()) {
      mean[step] *= kTrustInMean / unit;
      importance[step] -= mean[step] * mean[step];
      mean[step] /= factors[step];
    }
    importance[step] /= factors[step] * factors[step];
  }
  return {.factors = shared(std::move(factors)),
          .importance = shared(std::move(importance)),
          .mean = mean.empty() ? nullptr : shared(std::move(mean))};
}

// Feature maps have a mean, and neighbouring pixels are alike, so the errors of a filter should add up to nothing.
Balance for_filters(const Weight& weight) {
  const auto depth = static_cast<std::size_t>(weight.depth());
  return {.importance = shared(std::vector<float>(depth, 1)),
          .mean = shared(std::vector<float>(depth, kMeanOfFeatureMaps))};
}

// The value by which the weight may be grouped with others, or kAbsent.
ValueId shared_input(const Weight& weight, const Usage& usage) {
  const Reader* product = weight.reader(Role::kProduct);
  const bool fits = product != nullptr && product->node->int_or("transA", 0) == 0 && !is_head(weight, usage);
  return fits ? product->node->input(0) : kAbsent;
}

}  // namespace

std::optional<Norm> norm_before(const Weight& weight, const Usage& usage) {
  const Reader* product = weight.reader(Role::kProduct);
  if (product == nullptr || product->node->int_or("transA", 0) != 0) return std::nullopt;
  return find_norm(usage, product->node->input(0), weight.depth());
}

Balancer::Balancer(const AnalysedModel& analysed, bool shares) : analysed_(analysed) {
  for (const Weight& weight : analysed.weights) {
    if (const InputStatistics* inputs = analysed.inputs_of(weight)) fed_by_[inputs].push_back(&weight);
    const ValueId input = shares ? shared_input(weight, analysed.usage) : kAbsent;
    if (input == kAbsent) continue;
    std::vector<const Weight*>& siblings = siblings_[input];
    if (siblings.empty() || siblings.front()->depth() == weight.depth()) siblings.push_back(&weight);
  }
}

TensorPtr Balancer::with_channels_divided(const Weight& weight, const DepthVector& factors) {
  const std::scoped_lock lock(mutex_);
  TensorPtr& view = views_[{weight.value, factors}];
  if (!view) {
    std::vector<float> inverses = *factors;
    for (float& factor : inverses) factor = 1 / factor;
    view = scaled_along(weight.tensor, weight.channels.axis == Axis::kRows ? 0 : 1, std::move(inverses));
  }
  return view;
}

TensorPtr Balancer::joined(const std::vector<TensorPtr>& matrices, Axis channels) {
  const std::scoped_lock lock(mutex_);
  TensorPtr& view = joined_[matrices];
  if (!view) view = joined_along(matrices, channels == Axis::kRows ? 0 : 1);
  return view;
}

Balance Balancer::balance(const Weight& weight, const Scheme& scheme) {
  const InputStatistics* inputs = analysed_.inputs_of(weight);
  const bool is_uneven = analysed_.hazard_of(weight).has_uneven_input;
  if (inputs == nullptr) {
    if (!scheme.balanced)
      return weight.reader(Role::kConv) != nullptr && scheme.is_blocks() ? for_filters(weight) : Balance();
    if (is_uneven) return for_uneven_input(weight);
    return from_rehearsal(weight, scheme.is_eight_bit());
  }

  Balance result;
  if (scheme.balanced) {
    result.factors = is_uneven ? for_uneven_input(weight).factors : calibrated_factors(*inputs, scheme.is_eight_bit());
  }
  if (!scheme.is_blocks() || scheme.rtn) return result;
  const float floor = energy_floor(*inputs, weight.reader(Role::kLookup) != nullptr);
  std::vector<float> importance = inputs->energy;
  for (std::size_t step = 0; step < importance.size(); ++step) {
    const float factor = result.factors ? (*result.factors)[step] : 1;
    importance[step] = (importance[step] / floor + 1) / (factor * factor);
  }
  result.importance = shared(std::move(importance));
  if (scheme.gptq) result.hessian = {inputs->hessian, shrinkage(*inputs), floor, inputs->hessian_steps};
  return result;
}

DepthVector Balancer::calibrated_factors(const InputStatistics& inputs, bool is_eight_bit) {
  std::unique_lock lock(mutex_);
  if (const auto known = by_inputs_.find({&inputs, is_eight_bit}); known != by_inputs_.end()) return known->second;
  lock.unlock();

  const std::vector<const Weight*>& weights = fed_by_.at(&inputs);
  const std::vector<float> own = mean_profile(weights);
  std::vector<float> factors = inputs.reach;
  if (!is_eight_bit) {
    const float floor = energy_floor(inputs, has_table(weights));
    std::ranges::transform(inputs.energy, factors.begin(), [&](float energy) { return std::sqrt(energy / floor + 1); });
  }
  factors = relative_to_median(std::move(factors));
  for (std::size_t step = 0; step < factors.size(); ++step) {
    const float size = std::clamp(own[step], 0.25F, 4.0F);
    factors[step] = is_eight_bit ? std::sqrt(std::clamp(factors[step], 0.25F, 256.0F)) / fourth_root(size)
                                 : fourth_root(std::clamp(factors[step], 0.125F, 256.0F)) / three_quarters_power(size);
  }

  lock.lock();
  return by_inputs_.try_emplace({&inputs, is_eight_bit}, shared(std::move(factors))).first->second;
}

std::vector<float> Balancer::mean_profile(const std::vector<const Weight*>& weights) const {
  std::vector<float> mean(weights.front()->depth());
  for (const Weight* weight : weights) {
    const std::vector<float> profile = relative_to_median(*analysed_.rehearsal.magnitudes_of(*weight));
    for (std::size_t step = 0; step < mean.size(); ++step)
      mean[step] += profile[step] / static_cast<float>(weights.size());
  }
  return mean;
}

Balance Balancer::for_uneven_input(const Weight& weight) {
  std::unique_lock lock(mutex_);
  if (const auto known = uneven_.find(weight.value); known != uneven_.end()) return known->second;
  lock.unlock();

  // Steps grow to the size of the largest, so that the weight's range, and with it the type of its scales, stays.
  std::vector<float> factors = mean_profile({&weight});
  const float largest = std::ranges::max(factors);
  for (float& factor : factors) factor = factor > 0 ? std::min(largest / factor, kLargestFactor) : 1;

  lock.lock();
  return uneven_.try_emplace(weight.value, Balance{shared(std::move(factors))}).first->second;
}

Balance Balancer::from_rehearsal(const Weight& weight, bool is_eight_bit) {
  const Reader* product = weight.reader(Role::kProduct);
  if (product == nullptr) return {};
  const auto group = siblings_.find(shared_input(weight, analysed_.usage));
  const bool is_grouped = group != siblings_.end() && group->second.front()->depth() == weight.depth();
  const std::vector<const Weight*> alone = {&weight};
  const std::vector<const Weight*>& weights = is_grouped ? group->second : alone;
  const std::pair key(weights.front()->value, is_eight_bit);
  std::unique_lock lock(mutex_);
  if (const auto known = by_weight_.find(key); known != by_weight_.end()) return known->second;
  lock.unlock();

  const RehearsedInputs* inputs = analysed_.rehearsal.inputs_of(*weights.front());
  const bool is_output = is_head(weight, analysed_.usage);
  Balance balance;
  if (!is_eight_bit) {
    balance = for_blocks(inputs, mean_profile(weights), is_output && weight.channel_count() >= kLeastVocabulary);
  } else if (follows_nonlinearity(analysed_.usage, product->node->input(0))) {
    balance.factors = for_sparse_eight_bits(levels_of(inputs, weight.depth()), mean_profile(weights));
  } else {
    balance.factors =
        for_dense_eight_bits(levels_of(inputs, weight.depth()), norm_before(weight, analysed_.usage), is_output);
  }

  lock.lock();
  return by_weight_.try_emplace(key, std::move(balance)).first->second;
}

}  // namespace onnxq
