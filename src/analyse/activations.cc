#include "analyse/activations.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace onnxq {
namespace {

// Bounds every walk, so that analysis stays linear in the number of nodes.
constexpr int kMostSteps = 8;

bool is_any(const Node* node, std::initializer_list<std::string_view> op_types) {
  return node != nullptr && (node->is_standard() || node->domain == kMicrosoftDomain) &&
         std::ranges::find(op_types, node->op_type) != op_types.end();
}

class Tracer {
 public:
  explicit Tracer(const Usage& usage) : usage_(usage) {}

  // The node that made a value, looking through those that only move it or multiply it by a number.
  const Node* origin(ValueId value) const {
    for (int step = 0; step < kMostSteps; ++step) {
      const Node* node = usage_.producer(value);
      if (is_any(node,
                 {"Reshape", "Cast", "Identity", "Dropout", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Gather"}) ||
          (is_any(node, {"Mul", "Div"}) && constant_of(node->input(1), 1))) {
        value = node->input(0);
      } else if (is_any(node, {"Mul"}) && constant_of(node->input(0), 1)) {
        value = node->input(1);
      } else {
        // A norm's later outputs are its statistics, or the sum that it reads.
        return node != nullptr && node->output() == value ? node : nullptr;
      }
    }
    return nullptr;
  }

  std::optional<Norm> norm(const Node* node, std::int64_t width) const {
    if (is_any(node, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}))
      return fused(*node, 1, 2, width);
    if (is_any(node, {"SkipLayerNormalization"})) return fused(*node, 2, 3, width);
    if (is_any(node, {"SkipSimplifiedLayerNormalization"})) return fused(*node, 2, SIZE_MAX, width);
    if (is_any(node, {"EmbedLayerNormalization"})) return fused(*node, 5, 6, width);

    Norm result;
    if (is_any(node, {"Add"})) node = split_constant(*node, width, result.bias);
    if (is_any(node, {"Mul"})) node = split_constant(*node, width, result.gain);
    if (!result.gain || !is_any(node, {"Mul", "Div"})) return std::nullopt;
    if (!is_deviation(node->input(0)) && !is_deviation(node->input(1))) return std::nullopt;
    return result;
  }

  bool is_nonlinear(const Node* node, int steps_left) const {
    if (is_any(node, {"Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "FastGelu", "BiasGelu", "QuickGelu",
                      "Swish", "HardSwish", "Mish", "Softplus"})) {
      return true;
    }
    if (steps_left == 0 || !is_any(node, {"Mul"})) return false;
    return std::ranges::any_of(std::initializer_list<ValueId>{node->input(0), node->input(1)}, [&](ValueId factor) {
      const Node* source = origin(factor);
      return is_gate(source) || is_nonlinear(source, steps_left - 1);
    });
  }

 private:
  // The constant, if it is a float tensor whose last axis holds all of its `elements`.
  TensorPtr constant_of(ValueId value, std::int64_t elements) const {
    const TensorPtr& tensor = usage_.constant(value);
    const bool fits = tensor && tensor->bytes && is_float_or_half(tensor->type) && tensor->elements() == elements &&
                      (tensor->dims.empty() || tensor->dims.back() == elements);
    return fits ? tensor : nullptr;
  }

  std::optional<Norm> fused(const Node& node, std::size_t gain, std::size_t bias, std::int64_t width) const {
    const Norm result{constant_of(node.input(gain), width), constant_of(node.input(bias), width)};
    return result.gain ? std::optional(result) : std::nullopt;
  }

  // For a node of a per-channel constant and another operand: the origin of that operand.
  const Node* split_constant(const Node& node, std::int64_t width, TensorPtr& constant) const {
    for (const std::size_t side : {0, 1}) {
      constant = constant_of(node.input(side), width);
      if (constant) return origin(node.input(1 - side));
    }
    return nullptr;
  }

  // A square root or its inverse.
  bool is_deviation(ValueId value) const {
    const Node* node = origin(value);
    if (is_any(node, {"Reciprocal"})) node = origin(node->input(0));
    if (is_any(node, {"Div"}) && constant_of(node->input(0), 1)) node = origin(node->input(1));
    return is_any(node, {"Sqrt"}) || (is_any(node, {"Pow"}) && constant_of(node->input(1), 1));
  }

  // Sigmoid, or 1 + Erf and 1 + Tanh as GELU has them.
  bool is_gate(const Node* node) const {
    if (is_any(node, {"Sigmoid", "HardSigmoid"})) return true;
    return is_any(node, {"Add"}) &&
           (is_any(origin(node->input(0)), {"Erf", "Tanh"}) || is_any(origin(node->input(1)), {"Erf", "Tanh"}));
  }

  const Usage& usage_;
};

}  // namespace

std::optional<Norm> find_norm(const Usage& usage, ValueId activation, std::int64_t width) {
  const Tracer tracer(usage);
  return tracer.norm(tracer.origin(activation), width);
}

bool follows_nonlinearity(const Usage& usage, ValueId activation) {
  const Tracer tracer(usage);
  return tracer.is_nonlinear(tracer.origin(activation), 3);
}

bool is_attention(const Usage& usage, const Node* node) {
  return is_any(node, {"MultiHeadAttention", "GroupQueryAttention"}) ||
         (is_any(node, {"MatMul"}) && is_any(usage.producer(node->input(0)), {"Softmax"}));
}

bool follows_attention(const Usage& usage, ValueId activation) {
  const Tracer tracer(usage);
  const Node* node = tracer.origin(activation);
  for (int step = 0; step < kMostSteps && is_any(node, {"Transpose", "Mul"}); ++step)
    node = tracer.origin(node->input(0));
  return is_attention(usage, node);
}

}  // namespace onnxq
