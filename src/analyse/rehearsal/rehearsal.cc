#include "analyse/rehearsal/rehearsal.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>

#include "analyse/activations.h"
#include "analyse/depth_profile.h"
#include "analyse/rehearsal/operators.h"

namespace onnxq {
namespace {

// These keep the time in proportion to the weights, and the memory small, whatever the graph is.
constexpr std::int64_t kLeastWork = std::int64_t{1} << 24;
constexpr std::size_t kMostHeld = std::size_t{1} << 22;
constexpr std::int64_t kMostChannels = std::int64_t{1} << 16;
constexpr float kLargestEnergy = 1e24F;

DepthVector shared(std::vector<float> values) { return std::make_shared<const std::vector<float>>(std::move(values)); }

std::optional<RehearsedInputs> summarise(const Samples& samples) {
  std::vector<float> energy(width_of(samples));
  std::vector<float> mean(energy.size());
  for (std::size_t index = 0; index < samples.size(); ++index) {
    energy[index / kSamples] += samples[index] * samples[index] / kSamples;
    mean[index / kSamples] += samples[index] / kSamples;
  }
  if (!std::ranges::all_of(energy, [](float value) { return value < kLargestEnergy; }) ||
      std::ranges::none_of(energy, [](float value) { return value > 1 / kLargestEnergy; }))
    return std::nullopt;
  return RehearsedInputs{shared(std::move(energy)), shared(std::move(mean))};
}

}  // namespace

class Rehearsal::Walk {
 public:
  Walk(Rehearsal& found, const ModelGraph& model, const Usage& usage, std::span<const Weight> weights, Workers& workers)
      : found_(found), usage_(usage), workers_(workers), reads_left_(model.values.size()) {
    for (const Weight& weight : weights) {
      for (const Reader& reader : weight.readers) {
        if (reader.channels != weight.channels) continue;
        if (reader.role == Role::kProduct && reader.node->int_or("transA", 0) == 0) products_[reader.node] = &weight;
        if (reader.role == Role::kLookup) lookups_[reader.node] = &weight;
      }
      work_left_ += weight.tensor->elements();
    }
    choose_nodes(model);
  }

  void run() && {
    for (const Node* node : std::views::reverse(nodes_)) {
      if (work_left_ < 0) return;
      std::vector<Samples> results = results_of(*node);
      for (const ValueId input : node->inputs) release(input);
      for (std::size_t index = 0; index < results.size(); ++index) keep(node->output(index), std::move(results[index]));
    }
  }

 private:
  // Those that lead to a product, last first. The projections of an attention lead to none.
  void choose_nodes(const ModelGraph& model) {
    std::vector<const Node*> all;
    for_each_node(model.graph, [&](const Node& node) { all.push_back(&node); });
    for (const Node* node : std::views::reverse(all)) {
      if (!products_.contains(node) && !(is_wanted(*node) && is_rehearsed(*node))) continue;
      nodes_.push_back(node);
      for (const ValueId input : node->inputs) reads_left_[input] += input != kAbsent ? 1 : 0;
    }
  }

  bool is_wanted(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](ValueId output) { return reads_left_[output] > 0; });
  }

  void keep(ValueId value, Samples samples) {
    if (reads_left_[value] == 0 || samples.empty() || held_ + samples.size() > kMostHeld) return;
    held_ += samples.size();
    samples_[value] = std::move(samples);
  }

  void release(ValueId value) {
    if (value == kAbsent || --reads_left_[value] > 0) return;
    if (const auto entry = samples_.extract(value)) held_ -= entry.mapped().size();
  }

  Samples samples_of(ValueId value) {
    Samples samples;
    if (const auto known = samples_.find(value); known != samples_.end()) {
      samples = known->second;
    } else if (const TensorPtr& tensor = usage_.constant(value)) {
      samples = sample_rows(*tensor);
    }
    work_left_ -= std::ssize(samples);
    return samples;
  }

  std::vector<Samples> results_of(const Node& node) {
    if (const auto product = products_.find(&node); product != products_.end())
      return {multiplied(node, *product->second)};
    if (const auto lookup = lookups_.find(&node); lookup != lookups_.end()) {
      const Weight& table = *lookup->second;
      work_left_ -= table.depth() * std::int64_t{kSamples};
      return {sample_channels(table)};
    }
    return rehearse_node(node, usage_, [&](ValueId value) { return samples_of(value); });
  }

  // Where no rows arrive, as behind a convolution, or only biases, a norm still tells their size.
  Samples inputs_for(const Node& node, const Weight& weight) {
    Samples known = samples_of(node.input(0));
    if (std::cmp_equal(width_of(known), weight.depth()) && rows_differ(known)) return known;
    const std::optional<Norm> norm = find_norm(usage_, node.input(0), weight.depth());
    if (!norm) return {};
    const Samples gain = sample_rows(*norm->gain);
    const Samples scaled = product_of(noise(width_of(gain)), gain);
    return norm->bias ? sum_of(scaled, sample_rows(*norm->bias)) : scaled;
  }

  // Without inputs, as behind an attention, the result is zero. A weight that several products share takes part once.
  Samples multiplied(const Node& node, const Weight& weight) {
    const Samples inputs = found_.inputs_.contains(weight.value) ? Samples() : inputs_for(node, weight);
    const std::optional<RehearsedInputs> summary = summarise(inputs);
    if (summary) found_.inputs_[weight.value] = *summary;
    if (!is_wanted(node) || weight.channel_count() > kMostChannels) return {};
    work_left_ -= weight.channel_count() * std::int64_t{kSamples};
    if (!summary) return sum_of(Samples(weight.channel_count() * kSamples), samples_of(node.input(2)));

    SampleProduct product = multiply(inputs, weight, workers_);
    found_.magnitudes_[weight.value] = shared(std::move(product.magnitudes));
    const auto times = [&](Samples samples, std::string_view factor) {
      return product_of(std::move(samples), Samples(kSamples, node.float_or(factor, 1)));
    };
    return sum_of(times(std::move(product.results), "alpha"), times(samples_of(node.input(2)), "beta"));
  }

  Rehearsal& found_;
  const Usage& usage_;
  Workers& workers_;
  std::unordered_map<const Node*, const Weight*> products_;
  std::unordered_map<const Node*, const Weight*> lookups_;
  std::vector<const Node*> nodes_;
  std::vector<std::uint32_t> reads_left_;  // By those nodes, for each value.
  std::unordered_map<ValueId, Samples> samples_;
  std::size_t held_ = 0;
  std::int64_t work_left_ = kLeastWork;
};

void Rehearsal::run(const ModelGraph& model, const Usage& usage, std::span<const Weight> weights, Workers& workers) {
  Walk(*this, model, usage, weights, workers).run();
}

const RehearsedInputs* Rehearsal::inputs_of(const Weight& weight) const {
  const auto found = inputs_.find(weight.value);
  return found == inputs_.end() ? nullptr : &found->second;
}

DepthVector Rehearsal::magnitudes_of(const Weight& weight) const {
  std::unique_lock lock(mutex_);
  if (const auto known = magnitudes_.find(weight.value); known != magnitudes_.end()) return known->second;
  lock.unlock();
  DepthVector magnitudes = shared(mean_magnitudes(weight));
  lock.lock();
  return magnitudes_.try_emplace(weight.value, std::move(magnitudes)).first->second;
}

}  // namespace onnxq
