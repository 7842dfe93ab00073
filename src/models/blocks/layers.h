// The smallest modules: products, norms, tables and activations.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "models/module.h"

namespace onnxq::models {

// x times a weight of [out, in].
Value product(const Value& x, const TensorPtr& weight, std::string node_name);
Value linear(const Value& x, const Module& module, std::int64_t in, std::int64_t out, bool has_bias = true);
// A Linear whose outputs are several results of these sizes, one after the other.
std::vector<Value> fused_linear(const Value& x, const Module& module, std::int64_t in, const Dims& outs,
                                bool has_bias = true);

Value layer_norm(const Value& x, const Module& module, std::int64_t width, double epsilon, bool has_bias = true);
// The gain is `offset` and the module's weight.
Value rms_norm(const Value& x, const Module& module, std::int64_t width, double epsilon, float offset = 0);

Value embed(const Value& ids, const Module& module, std::int64_t rows, std::int64_t width);

// The table of the tokens, and the head that scores them. They may be one tensor.
class Vocabulary {
 public:
  // `copies` are other modules that hold the table too.
  Vocabulary(Module table, Module head, bool is_tied, std::int64_t size, std::int64_t width,
             const std::vector<Module>& copies = {});

  std::int64_t size() const { return dims_.front(); }
  Value embed(const Value& ids) const;
  Value score(const Value& x) const;

 private:
  Module table_;
  Module head_;
  bool is_tied_;
  Dims dims_;
  std::vector<std::string> names_;  // Of all that may hold the table.
};

using Activation = std::function<Value(const Value&)>;

// By its name in transformers; null if onnxq has none such.
Activation find_activation(std::string_view name);
// The one that `key` names. Throws Unsupported if there is none.
Activation read_activation(const Config& config, std::string_view key, std::string_view fallback);
Value gelu(const Value& x);
Value tanh(const Value& x);

}  // namespace onnxq::models
