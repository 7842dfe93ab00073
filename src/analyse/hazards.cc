#include "analyse/hazards.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "analyse/depth_profile.h"
#include "analyse/regularity.h"
#include "analyse/sensitivity.h"

namespace onnxq {
namespace {

// Where harm is likely but not certain, a weight stays if it is no larger than a Fourier basis of 1024 samples, or is
// at most this fraction of the model.
constexpr std::int64_t kLargestCheap = std::int64_t{1} << 21;
constexpr std::int64_t kCheapShare = 20;
// Where harm is only possible, it must be this small in both ways.
constexpr std::int64_t kLargestNegligible = std::int64_t{1} << 18;
constexpr std::int64_t kNegligibleShare = 50;

// Of the largest feature to the smallest. Beyond the first, one scale for all leaves the small ones too few of the 8
// bits; beyond the second, the large ones may not fit float16.
constexpr float kUnevenSpan = 16;
constexpr float kExtremeSpan = 256;
constexpr std::int64_t kSampledChannels = 32;
// With fewer channels, chance alone spreads a weight's steps by more than kUnevenSpan, and factors cost as much as the
// codes save.
constexpr std::int64_t kLeastBalancedChannels = 16;
// With fewer, it spreads them by more than kExtremeSpan.
constexpr std::int64_t kLeastJudgedChannels = 4;

// Of the largest of `features` equal stretches of the weight's depth to the smallest that is not zero.
float feature_span(const Weight& weight, std::int64_t features) {
  const std::vector<float> profile = relative_to_median(mean_magnitudes(weight, kSampledChannels));
  const auto stretch = static_cast<std::size_t>(weight.depth() / features);
  float low = std::numeric_limits<float>::max();
  float high = 0;
  for (std::size_t first = 0; first < profile.size(); first += stretch) {
    float size = 0;
    for (std::size_t step = first; step < first + stretch; ++step) size += profile[step];
    if (size > 0) low = std::min(low, size);
    high = std::max(high, size);
  }
  return high / low;
}

// How many features of its first input the reader applies the weight to; 0 if it is no such reader.
std::int64_t features_of(const Weight& weight, const Reader& reader) {
  if (reader.node == nullptr || reader.input != 1 || reader.channels != weight.channels) return 0;
  const Dims& dims = weight.tensor->dims;
  if (reader.role == Role::kConv) return dims[1];
  const bool is_recurrent = reader.role == Role::kLstm || reader.node->is("GRU") || reader.node->is("RNN");
  return reader.role == Role::kProduct || (is_recurrent && weight.depth() == dims.back()) ? weight.depth() : 0;
}

class Finder {
 public:
  Finder(const ModelGraph& model, const Usage& usage, std::span<const Weight> weights)
      : usage_(usage), sensitivities_(find_sensitivities(model, usage)) {
    hazards_.needs_float32.resize(sensitivities_.size());
    for (const Weight& weight : weights) total_elements_ += weight.tensor->elements();
    for_each_node(model.graph, [&](const Node& node) { judge_results(node); });
    for (const Weight& weight : weights) hazards_.of_weights.push_back(judge(weight));
  }

  Hazards take() && { return std::move(hazards_); }

 private:
  // This also serves the products whose constants are too small to count as weights, or that have none.
  void judge_results(const Node& node) {
    for (const ValueId output : node.outputs) {
      const Sensitivity& result = sensitivities_[output];
      if (result.is_constant) continue;
      const bool applies_constant =
          sensitivities_[node.input(0)].is_constant || sensitivities_[node.input(1)].is_constant;
      if (result.cancels || result.is_amplitude || (result.is_relative && applies_constant && sums_products(node))) {
        hazards_.needs_float32[output] = true;
      }
    }
  }

  Hazard judge(const Weight& weight) {
    const Sensitivity& sensitivity = sensitivities_[weight.value];
    if (sensitivity.cancels) return {"it is part of a distance whose terms cancel", true};
    if (sensitivity.is_relative || sensitivity.is_amplitude) {
      return {"it reaches a logarithm or a divisor, which magnifies the error of small values", true};
    }
    return weight.has_coefficients() ? judge_coefficients(weight) : judge_operand(weight, sensitivity);
  }

  Hazard judge_coefficients(const Weight& weight) {
    if (is_cheap(weight) && is_wave_bank(*weight.tensor)) {
      return {"it is a bank of sinusoids, whose rounding would drown the weak frequencies", true};
    }
    if (is_cheap(weight) && is_filter_bank(*weight.tensor)) {
      return {"it is a bank of filters or a selection, which was never learned", true};
    }
    for (const Reader& reader : weight.readers) {
      const std::int64_t features = features_of(weight, reader);
      if (features > 1 && sensitivities_[reader.node->input(0)].is_raw) return judge_features(weight, reader, features);
    }
    return {};
  }

  // A model that takes features in their own units has learned weights that make up for those units.
  Hazard judge_features(const Weight& weight, const Reader& reader, std::int64_t features) {
    if (weight.channel_count() < kLeastJudgedChannels) return {};
    const bool is_wide = weight.channel_count() >= kLeastBalancedChannels;
    const float span = feature_span(weight, features);
    if (span <= (is_wide ? kUnevenSpan : kExtremeSpan)) return {};
    if (span > kExtremeSpan) mark_way_from_input(reader.node->input(0));
    const bool can_be_balanced = is_wide && reader.role == Role::kProduct;
    if (!can_be_balanced && !is_cheap(weight)) return {};
    return {"it is applied to features of very unlike size", span > kExtremeSpan && is_cheap(weight), can_be_balanced};
  }

  // A table or a term.
  Hazard judge_operand(const Weight& weight, const Sensitivity& sensitivity) {
    if (!is_cheap(weight)) return {};
    if (is_grid(*weight.tensor)) {
      const bool is_undamped = sensitivity.is_result || sensitivity.is_steep;
      if (is_undamped) mark_way_to_results(weight.value);
      return {"it is a grid of positions, which was never learned", is_undamped};
    }
    if (sensitivity.is_steep) {
      return {"it reaches an exponential, an angle or a comparison, which magnifies its error", true};
    }
    const std::int64_t elements = weight.tensor->elements();
    if (sensitivity.is_result && elements <= std::min(kLargestNegligible, total_elements_ / kNegligibleShare)) {
      return {"its error would reach an output undamped, and rounding it saves little"};
    }
    return {};
  }

  bool is_cheap(const Weight& weight) const {
    return weight.tensor->elements() <= std::max(kLargestCheap, total_elements_ / kCheapShare);
  }

  // Returns whether the value was not marked before.
  bool mark(ValueId value) {
    if (hazards_.needs_float32[value]) return false;
    hazards_.needs_float32[value] = true;
    return true;
  }

  void mark_way_from_input(ValueId last) {
    for (std::vector<ValueId> pending = {last}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (!sensitivities_[value].is_raw || !mark(value)) continue;
      if (const Node* producer = usage_.producer(value)) {
        pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
      }
    }
  }

  void mark_way_to_results(ValueId first) {
    for (std::vector<ValueId> pending = {first}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      for (const Use& use : usage_.readers(value)) {
        if (sums_products(*use.node) || role_of(*use.node, use.input) == Role::kShapeOnly) continue;
        for (const ValueId output : use.node->outputs) {
          const Sensitivity& result = sensitivities_[output];
          if ((result.is_result || result.is_steep) && mark(output)) pending.push_back(output);
        }
      }
    }
  }

  const Usage& usage_;
  std::vector<Sensitivity> sensitivities_;
  std::int64_t total_elements_ = 0;
  Hazards hazards_;
};

}  // namespace

Hazards find_hazards(const ModelGraph& model, const Usage& usage, std::span<const Weight> weights) {
  return Finder(model, usage, weights).take();
}

}  // namespace onnxq
