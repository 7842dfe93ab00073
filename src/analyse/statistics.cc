#include "analyse/statistics.h"

#include <algorithm>
#include <utility>

namespace onnxq {

void Statistics::reorder_inputs(const std::string& weight, const Dims& order) {
  const InputStatistics* before = input_of(weight);
  if (before == nullptr || before->energy.size() % order.size() != 0) return;
  const std::size_t part = before->energy.size() / order.size();
  InputStatistics after = *before;
  std::vector<std::size_t> steps(before->energy.size());
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const std::size_t former = order[step / part] * part + step % part;
    after.energy[step] = before->energy[former];
    after.reach[step] = before->reach[former];
    steps[former] = step;
  }
  after.hessian_steps = std::make_shared<const std::vector<std::size_t>>(std::move(steps));
  inputs[weight] = std::make_shared<const InputStatistics>(std::move(after));
}

const InputStatistics* Statistics::input_of(const std::string& weight) const {
  const auto found = inputs.find(weight);
  return found == inputs.end() ? nullptr : found->second.get();
}

const ValueRange* Statistics::range_of(const std::string& value) const {
  const auto found = ranges.find(value);
  return found == ranges.end() ? nullptr : &found->second;
}

const Tensor* Statistics::histogram_of(const std::string& value) const {
  const auto found = histograms.find(value);
  return found == histograms.end() ? nullptr : found->second.get();
}

const Tensor* Statistics::means_of(const std::string& value) const {
  const auto found = means.find(value);
  return found == means.end() ? nullptr : found->second.get();
}

std::vector<float> Statistics::magnitudes(const Values& values) const {
  if (ranges.empty()) return {};
  std::vector<float> result(values.size(), kUnobserved);
  for (ValueId value = 0; value < result.size(); ++value) {
    if (const ValueRange* range = range_of(values.name(value))) result[value] = std::max(-range->low, range->high);
  }
  return result;
}

}  // namespace onnxq
