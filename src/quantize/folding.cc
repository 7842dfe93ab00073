#include "quantize/folding.h"

#include "graph/constants.h"

namespace onnxq {
namespace {

// Keeps the walk linear in the number of nodes.
constexpr int kMostSteps = 8;

// These keep the order of the elements, and so each one's channel.
bool only_reshapes(const Node* node) {
  return node != nullptr && (node->is("Reshape") || node->is("Flatten") || node->is("Identity")) &&
         node->output() != kAbsent;
}

class Finder {
 public:
  Finder(const Usage& usage, std::int64_t depth) : usage_(usage), depth_(depth) {}

  // Empty if `node` does not end in a gain.
  std::vector<Use> constants_of(const Node* node) const {
    if (node == nullptr) return {};
    if (node->is("LayerNormalization") || node->is("RMSNormalization") || node->is("SimplifiedLayerNormalization"))
      return gain_and_bias(*node, 1, 2);
    if (node->is_microsoft("SkipLayerNormalization")) return gain_and_bias(*node, 2, 3);
    if (node->is_microsoft("SkipSimplifiedLayerNormalization")) return gain_and_bias(*node, 2, SIZE_MAX);
    const std::optional<Use> own = vector_operand(*node);
    if (own && node->is("Mul")) return {*own};
    if (!own || !node->is("Add")) return {};
    const ValueId scaled = node->input(1 - own->input);
    const Node* before = usage_.producer(scaled);
    if (before == nullptr || !before->is("Mul") || usage_.readers(scaled).size() != 1 || usage_.is_output(scaled))
      return {};
    const std::optional<Use> gain = vector_operand(*before);
    return gain ? std::vector{*gain, *own} : std::vector<Use>();
  }

  std::optional<ProductFold> product_before(ValueId value, int steps_left = kMostSteps) const {
    const Node* node = usage_.producer(value);
    if (node == nullptr || steps_left == 0 || usage_.readers(value).size() != 1 || usage_.is_output(value))
      return std::nullopt;
    if (node->is("MatMul") || (node->is("Gemm") && node->input(2) == kAbsent)) return ProductFold{node};
    if (node->is("Relu")) return product_before(node->input(0), steps_left - 1);
    if (const std::optional<Use> bias = vector_operand(*node); bias && node->is("Add")) {
      const std::optional<ProductFold> fold = product_before(node->input(1 - bias->input), 1);
      return fold ? std::optional(ProductFold{fold->product, bias}) : std::nullopt;
    }
    if (!node->is("Mul")) return std::nullopt;
    const std::optional<ProductFold> right = product_before(node->input(1), steps_left / 2);
    return right ? right : product_before(node->input(0), steps_left / 2);
  }

 private:
  bool is_vector(ValueId value) const { return is_float_vector(usage_.constant(value), depth_); }

  std::vector<Use> gain_and_bias(const Node& norm, std::size_t gain, std::size_t bias) const {
    if (!is_vector(norm.input(gain))) return {};
    if (norm.input(bias) == kAbsent) return {{&norm, gain}};
    return is_vector(norm.input(bias)) ? std::vector<Use>{{&norm, gain}, {&norm, bias}} : std::vector<Use>();
  }

  std::optional<Use> vector_operand(const Node& node) const {
    for (const std::size_t side : {0, 1}) {
      if (node.inputs.size() == 2 && is_vector(node.input(side))) return Use{&node, side};
    }
    return std::nullopt;
  }

  const Usage& usage_;
  std::int64_t depth_;
};

}  // namespace

std::optional<Fold> find_fold(const Usage& usage, ValueId input, std::int64_t depth,
                              const std::function<bool(const Use&)>& is_alike) {
  for (int step = 0; step < kMostSteps && only_reshapes(usage.producer(input)); ++step)
    input = usage.producer(input)->input(0);
  const Node* producer = usage.producer(input);
  Fold fold{Finder(usage, depth).constants_of(producer), {}};
  if (fold.constants.empty() || producer->output() != input) return std::nullopt;

  std::vector<ValueId> views = {input};
  for (std::size_t next = 0; next < views.size(); ++next) {
    if (usage.is_output(views[next])) return std::nullopt;
    for (const Use& use : usage.readers(views[next])) {
      if (use.input == 0 && only_reshapes(use.node)) {
        views.push_back(use.node->output());
      } else if (is_alike(use)) {
        fold.products.push_back(use.node);
      } else if (!use.node->is("Shape") && !use.node->is("Size")) {
        return std::nullopt;
      }
    }
  }
  return fold;
}

std::optional<ProductFold> find_product_fold(const Usage& usage, ValueId input, std::int64_t depth) {
  return Finder(usage, depth).product_before(input);
}

}  // namespace onnxq
