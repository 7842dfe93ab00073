#include "analyse/probe.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::int64_t kRuns = 16;
constexpr std::int64_t kRunLength = 256;
constexpr std::int64_t kLargestReadWhole = 16384;
// Less than this masks nothing.
constexpr float kLeastOutlier = 32;

std::vector<float> sample(const Tensor& tensor) {
  if (tensor.elements() <= kLargestReadWhole) return read_floats(tensor);
  std::vector<float> values(kRuns * kRunLength);
  const std::int64_t step = (tensor.elements() - kRunLength) / (kRuns - 1);
  for (std::int64_t run = 0; run < kRuns; ++run) {
    read_floats(tensor, run * step, std::span(values).subspan(run * kRunLength, kRunLength));
  }
  return values;
}

ValueFacts describe(const std::vector<float>& values) {
  ValueFacts facts;
  double energy = 0;
  double counted = 0;
  for (const float value : values) {
    const float magnitude = std::abs(value);
    facts.has_mask_values |= value <= kMaskLevel;
    if (!std::isfinite(value)) {
      (std::isnan(value) ? facts.extremes.has_nan : facts.extremes.has_infinity) = true;
      continue;
    }
    facts.extremes.largest_finite = std::max(facts.extremes.largest_finite, magnitude);
    if (magnitude != 0 && (facts.smallest_nonzero == 0 || magnitude < facts.smallest_nonzero)) {
      facts.smallest_nonzero = magnitude;
    }
    facts.whole_numbers = facts.whole_numbers && std::trunc(value) == value;
    if (value <= kMaskLevel) continue;
    facts.largest_unmasked = std::max(facts.largest_unmasked, magnitude);
    energy += static_cast<double>(value) * value;
    counted += 1;
  }
  if (counted > 0) facts.root_mean_square = static_cast<float>(std::sqrt(energy / counted));
  return facts;
}

}  // namespace

float outlier_level(const ValueFacts& facts, bool is_table) {
  const float least = is_table ? std::nextafter(-kMaskLevel, 0.0F) : kLeastOutlier;
  return std::max(least, kHighestCrest * facts.root_mean_square);
}

ValueFacts Probe::facts(const Tensor& tensor) {
  if (!tensor.bytes) return {};
  // Rewrites make and drop tensors in memory, so their addresses are no keys; and they are quick to look at.
  const bool remembered = tensor.bytes->in_memory() == nullptr;
  const std::scoped_lock lock(mutex_);
  const auto known = facts_.find(tensor.bytes.get());
  ValueFacts facts = known != facts_.end() ? known->second : describe(sample(tensor));
  if (remembered) facts_.try_emplace(tensor.bytes.get(), facts);

  if (const auto measured = measured_.find(tensor.bytes.get()); measured != measured_.end()) {
    facts.extremes = measured->second;
    if (!facts.has_mask_values) facts.largest_unmasked = facts.extremes.largest_finite;
  }
  return facts;
}

bool Probe::learn(const UnsuitedTensor& found) {
  const std::scoped_lock lock(mutex_);
  return measured_.try_emplace(found.source->bytes.get(), found.extremes).second;
}

}  // namespace onnxq
