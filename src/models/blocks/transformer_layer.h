// The classic layer: attention and a feed-forward network, each with a LayerNorm and a residual sum.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "models/blocks/attention.h"
#include "models/blocks/layers.h"

namespace onnxq::models {

// Paths from the layer's module.
struct AttentionNames {
  std::string_view query;
  std::string_view key;
  std::string_view value;
  std::string_view output;
  std::string_view norm;
};

struct FeedForwardNames {
  std::string_view up;
  std::string_view down;
  std::string_view norm;
};

struct Biases {
  bool query_and_value = true;
  bool key = true;
  bool others = true;
};

// Gives [batch, steps, width] from projections whose heads are merged.
using Attend = std::function<Value(const Projected&)>;

struct TransformerLayer {
  std::int64_t width = 1;
  std::int64_t head_count = 1;
  std::int64_t inner = 1;
  Activation activation;
  double epsilon = 1e-5;
  bool norms_first = true;  // Else each norm follows its sum.
  Biases biases;
  AttentionNames attention_names;
  FeedForwardNames feed_forward_names;

  Heads heads() const { return {head_count, width / head_count}; }
  // Attention without a cache. `bias` may be absent.
  Attend plain_attention(const Value& bias = {}) const;

  // A whole layer of an encoder.
  Value operator()(const Value& x, const Module& module, const Value& bias = {}) const;

  // These two have their norm and their sum. Keys and values are those of `memory`, unless that is null.
  Value attention_block(const Value& x, const Module& module, const AttentionNames& names, const Attend& attend,
                        const Value* memory = nullptr) const;
  Value feed_forward_block(const Value& x, const Module& module) const;

  // The same without them.
  Value attention(const Value& x, const Value& memory, const Module& module, const AttentionNames& names,
                  const Attend& attend) const;
  Value feed_forward(const Value& x, const Module& module) const;

  Value norm(const Value& x, const Module& module) const { return layer_norm(x, module, width, epsilon); }
};

struct UsualSizes {
  std::int64_t width = 768;
  std::int64_t heads = 12;
  std::int64_t inner = 3072;
  std::string_view activation = "gelu";
  double epsilon = 1e-12;
};

// From hidden_size, num_attention_heads and the other keys that BERT began.
TransformerLayer read_layer(const Config& config, const UsualSizes& usual, const AttentionNames& attention,
                            const FeedForwardNames& feed_forward);

}  // namespace onnxq::models
