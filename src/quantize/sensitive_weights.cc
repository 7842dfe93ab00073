// The kinds of weights, in the order of what a refined element gained on the tuning models of docs/benchmarks.md.
#include "quantize/sensitive_weights.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "analyse/activations.h"
#include "quantize/balance.h"
#include "quantize/folding.h"

namespace onnxq {
namespace {

// Of the elements of all products, in hundredths.
constexpr std::int64_t kBudget = 7;
constexpr std::int64_t kHeadBudget = 3;
// A tokenizer numbers its tokens roughly by frequency, and this many make up most of any text.
constexpr std::int64_t kCommonTokens = 4096;
constexpr std::int64_t kChannelGranule = 64;
constexpr float kLoudness = 16;
constexpr int kMostSteps = 8;

bool is_any(const Node* node, std::initializer_list<std::string_view> op_types) {
  return node != nullptr && std::ranges::any_of(op_types, [&](std::string_view op_type) { return node->is(op_type); });
}

class Chooser {
 public:
  Chooser(const AnalysedModel& analysed, const std::function<bool(const Weight&)>& has_blocks)
      : analysed_(analysed), usage_(analysed.usage) {
    for (const Weight& weight : analysed.weights) {
      const Reader* product = weight.reader(Role::kProduct);
      if (product == nullptr || !has_blocks(weight)) continue;
      weight_of_[product->node] = &weight;
      elements_ += weight.tensor->elements();
    }
    for_each_node(analysed.model.graph, [&](const Node& node) {
      if (const Weight* weight = weight_of(&node)) weights_.push_back(weight);
    });
    left_ = elements_ * kBudget / 100;
  }

  // The WebGPU back end fuses the products behind a norm only as they are.
  std::unordered_map<const Weight*, std::int64_t> choose(bool spares_fusions) && {
    std::vector<const Weight*> closing;  // The last product of each feed-forward layer.
    for (const Weight* weight : weights_) {
      if (is_head(*weight, usage_)) {
        refine_head(*weight);
      } else if (follows_nonlinearity(usage_, input_of(*weight))) {
        closing.push_back(weight);
      }
    }
    if (!spares_fusions) refine_loudest();
    if (!closing.empty()) refine(closing.back());
    if (spares_fusions) return std::move(refined_);
    if (!closing.empty()) {
      const auto gated = find_product_fold(usage_, input_of(*closing.back()), closing.back()->depth());
      if (gated) refine(weight_of(gated->product));
    }
    for_each_node(analysed_.model.graph, [&](const Node& node) {
      const Weight* values = maker_of(attended_values(node));
      // An encoder's states may have far more rows than the rest of the run, so their product takes more than its
      // share.
      if (values != nullptr && usage_.producer(input_of(*values)) != nullptr) refine(values);
    });
    if (!closing.empty()) refine(closing.front());
    return std::move(refined_);
  }

 private:
  static ValueId input_of(const Weight& weight) { return weight.reader(Role::kProduct)->node->input(0); }

  const Weight* weight_of(const Node* product) const {
    const auto found = weight_of_.find(product);
    return found == weight_of_.end() ? nullptr : found->second;
  }

  void refine(const Weight* weight) {
    if (weight == nullptr || weight->tensor->elements() > left_) return;
    if (refined_.try_emplace(weight, Scheme::kAllChannels).second) left_ -= weight->tensor->elements();
  }

  void refine_head(const Weight& head) {
    const std::int64_t affordable = std::min(left_, elements_ * kHeadBudget / 100) / head.depth();
    if (head.channel_count() <= affordable) return refine(&head);
    const std::int64_t count = std::min(kCommonTokens, affordable) / kChannelGranule * kChannelGranule;
    if (head.channel_count() < kLeastVocabulary || count == 0) return;
    refined_[&head] = count;
    left_ -= count * head.depth();
  }

  // In proportion to the variance that rounding adds to each result; 0 if the inputs are not known.
  float rounding_noise(const Weight& weight) const {
    const InputStatistics* observed = analysed_.inputs_of(weight);
    const RehearsedInputs* rehearsed = analysed_.rehearsal.inputs_of(weight);
    if (observed == nullptr && rehearsed == nullptr) return 0;
    const std::vector<float>& energy = observed != nullptr ? observed->energy : *rehearsed->energy;
    const DepthVector sizes = analysed_.rehearsal.magnitudes_of(weight);
    float noise = 0;
    for (std::size_t step = 0; step < energy.size(); ++step) noise += energy[step] * (*sizes)[step] * (*sizes)[step];
    return noise > 0 ? noise : 0;
  }

  // Some layers' queries and keys grow in training until rounding upsets the softmax.
  void refine_loudest() {
    std::map<Dims, std::vector<std::pair<float, const Weight*>>> by_shape;
    for (const Weight* weight : weights_) {
      if (!is_head(*weight, usage_) && norm_before(*weight, usage_) && feeds_attention(*weight))
        by_shape[weight->tensor->dims].emplace_back(rounding_noise(*weight), weight);
    }
    for (auto& [shape, alike] : by_shape) {
      std::ranges::stable_sort(alike, std::greater<>(), [](const auto& entry) { return entry.first; });
      const float usual = alike[alike.size() / 2].first;
      for (const auto& [noise, weight] : alike) {
        if (usual > 0 && noise > kLoudness * usual) refine(weight);
      }
    }
  }

  // Whether its results are split into heads, or multiplied by other results.
  bool feeds_attention(const Weight& weight) const {
    const Node* node = weight.reader(Role::kProduct)->node;
    for (int step = 0; step < kMostSteps && !usage_.readers(node->output()).empty(); ++step) {
      const auto readers = usage_.readers(node->output());
      const auto next = std::ranges::find_if(readers, [](const Use& use) { return !use.node->is("Shape"); });
      if (next == readers.end()) return false;
      node = next->node;
      if (!is_any(node, {"Add", "Mul", "Reshape", "Split", "Slice"})) break;
    }
    return node->is("Transpose") || (node->is("MatMul") && weight_of(node) == nullptr) ||
           node->op_type.ends_with("Attention") || node->op_type == "RotaryEmbedding";
  }

  // What an attention takes the mean of, or kAbsent.
  ValueId attended_values(const Node& node) const {
    if (node.is_microsoft("MultiHeadAttention") || node.is_microsoft("GroupQueryAttention")) return node.input(2);
    return is_attention(usage_, &node) && node.is("MatMul") ? node.input(1) : kAbsent;
  }

  // The weight whose product makes the value, with a bias, in another shape or behind a cache.
  const Weight* maker_of(ValueId value) const {
    for (int step = 0; step < kMostSteps; ++step) {
      const Node* node = usage_.producer(value);
      if (!is_any(node, {"Add", "Reshape", "Transpose", "Concat"}) || node->inputs.empty()) return weight_of(node);
      const bool comes_last = node->is("Concat") || (node->is("Add") && usage_.constant(node->input(0)));
      value = comes_last ? node->inputs.back() : node->input(0);
    }
    return nullptr;
  }

  const AnalysedModel& analysed_;
  const Usage& usage_;
  std::unordered_map<const Node*, const Weight*> weight_of_;  // By its first product.
  std::vector<const Weight*> weights_;                        // In the order of those.
  std::int64_t elements_ = 0;
  std::int64_t left_ = 0;
  std::unordered_map<const Weight*, std::int64_t> refined_;
};

}  // namespace

std::unordered_map<const Weight*, std::int64_t> choose_refined(const AnalysedModel& analysed,
                                                               const TargetTraits& target,
                                                               const std::function<bool(const Weight&)>& has_blocks) {
  return Chooser(analysed, has_blocks).choose(target.fuses_cache);
}

bool is_head(const Weight& weight, const Usage& usage) {
  if (weight.reader(Role::kLookup) != nullptr) return true;
  ValueId value = weight.reader(Role::kProduct)->node->output();
  // Behind the head of a vocabulary, a bias, a scale or a cap may come first.
  const int steps = weight.channel_count() >= kLeastVocabulary ? kMostSteps : 0;
  for (int step = 0; step < steps && !usage.is_output(value); ++step) {
    const auto readers = usage.readers(value);
    if (readers.size() != 1) return false;
    const Node& next = *readers.front().node;
    const bool has_constant = usage.constant(next.input(0)) || usage.constant(next.input(1));
    if (!is_any(&next, {"Cast", "Tanh", "Identity"}) && !(has_constant && is_any(&next, {"Add", "Mul", "Div"})))
      return false;
    value = next.output();
  }
  return usage.is_output(value);
}

}  // namespace onnxq
