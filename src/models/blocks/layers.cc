#include "models/blocks/layers.h"

#include <memory>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "encode/stored_values.h"
#include "graph/raised.h"
#include "tensor/views.h"

namespace onnxq::models {
namespace {

Value norm(std::string_view op_type, std::vector<Value> inputs, double epsilon) {
  return op(op_type, std::move(inputs), {float_attribute("epsilon", static_cast<float>(epsilon))}, raised::kDomain);
}

Activation swish(float alpha) {
  return [=](const Value& x) { return op(raised::kSwish, {x}, {float_attribute("alpha", alpha)}, raised::kDomain); };
}

}  // namespace

Value product(const Value& x, const TensorPtr& weight, std::string node_name) {
  return named(op("MatMul", {x, transpose(constant(weight), {1, 0})}), std::move(node_name));
}

Value linear(const Value& x, const Module& module, std::int64_t in, std::int64_t out, bool has_bias) {
  const Value result = product(x, module.tensor("weight", {out, in}), module.node_name("MatMul"));
  return has_bias ? result + module.bias(out) : result;
}

std::vector<Value> fused_linear(const Value& x, const Module& module, std::int64_t in, const Dims& outs,
                                bool has_bias) {
  const std::int64_t total = std::reduce(outs.begin(), outs.end());
  if (has_bias) return split(linear(x, module, in, total), outs);
  // As products of their own, they take no Split, and the rewrite joins them again where that is faster.
  const TensorPtr weight = module.tensor("weight", {total, in});
  std::vector<Value> results;
  std::int64_t first = 0;
  for (const std::int64_t out : outs) {
    const TensorPtr rows = viewed_as(rows_of(weight, first, out), {out, in}, formatted(".{}", results.size()));
    results.push_back(product(x, rows, module.node_name("MatMul")));
    first += out;
  }
  return results;
}

Value layer_norm(const Value& x, const Module& module, std::int64_t width, double epsilon, bool has_bias) {
  return norm(raised::kLayerNorm, {x, module.weight({width}), has_bias ? module.bias(width) : Value()}, epsilon);
}

Value rms_norm(const Value& x, const Module& module, std::int64_t width, double epsilon, float offset) {
  TensorPtr gain = module.tensor("weight", {width});
  if (offset != 0) {
    std::vector<float> values = read_floats(*gain);
    for (float& value : values) value += offset;
    gain = viewed_as(make_floats({width}, values), {width}, gain->name);
  }
  return norm(raised::kRmsNorm, {x, constant(gain)}, epsilon);
}

Value embed(const Value& ids, const Module& module, std::int64_t rows, std::int64_t width) {
  return named(gather(module.weight({rows, width}), ids), module.node_name("Gather"));
}

Vocabulary::Vocabulary(Module table, Module head, bool is_tied, std::int64_t size, std::int64_t width,
                       const std::vector<Module>& copies)
    : table_(std::move(table)), head_(std::move(head)), is_tied_(is_tied), dims_{size, width} {
  names_.push_back(table_.name_of("weight"));
  for (const Module& copy : copies) names_.push_back(copy.name_of("weight"));
  if (is_tied) names_.push_back(head_.name_of("weight"));
}

Value Vocabulary::embed(const Value& ids) const {
  return named(gather(constant(table_.tensor("weight", dims_, names_)), ids), table_.node_name("Gather"));
}

Value Vocabulary::score(const Value& x) const {
  return product(x, head_.tensor("weight", dims_, is_tied_ ? names_ : std::vector<std::string>()),
                 head_.node_name("MatMul"));
}

Activation find_activation(std::string_view name) {
  constexpr float kQuickGeluSlope = 1.702F;
  if (name == "gelu" || name == "gelu_python") return gelu;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh" || name == "gelu_accurate")
    return [](const Value& x) { return op(raised::kTanhGelu, {x}, {}, raised::kDomain); };
  if (name == "quick_gelu") return swish(kQuickGeluSlope);
  if (name == "silu" || name == "swish") return swish(1);
  if (name == "relu") return [](const Value& x) { return op("Relu", {x}); };
  if (name == "tanh") return tanh;
  return nullptr;
}

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback) {
  Activation activation = find_activation(config.text(key, fallback));
  if (!activation) config.refuse(key);
  return activation;
}

Value gelu(const Value& x) { return op(raised::kGelu, {x}, {}, raised::kDomain); }
Value tanh(const Value& x) { return op("Tanh", {x}); }

}  // namespace onnxq::models
