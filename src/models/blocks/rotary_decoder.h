// The decoder that Llama began: RMS norms, rotary embeddings, grouped heads and a gated feed-forward network.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "models/blocks/decoder.h"
#include "models/blocks/layers.h"

namespace onnxq::models {

// What transformers assumes of a config that is silent.
struct UsualDecoder {
  std::int64_t vocabulary = 32000;
  std::int64_t width = 4096;
  std::int64_t inner = 11008;
  std::int64_t layers = 32;
  std::int64_t heads = 32;
  std::int64_t groups = 0;      // Zero means one for each head.
  std::int64_t head_width = 0;  // Zero means an equal share of the width.
  std::int64_t longest = 2048;
  double epsilon = 1e-6;
  std::string_view activation_key = "hidden_act";
  std::string_view activation = "silu";
  bool is_tied = false;
  RopeKeys rope;
};

class RotaryDecoder {
 public:
  RotaryDecoder(const Request& request, const UsualDecoder& usual);

  // Gives a window to the layers that `layer_types` names or, without that key, to those that `is_sliding` picks.
  void slide(std::int64_t window, const std::function<bool(std::int64_t)>& is_sliding);
  Parts build() const;

  std::int64_t width;
  std::int64_t longest;
  Heads heads;
  bool has_projection_bias = false;  // Of query, key and value.
  bool has_output_bias = false;
  bool has_feed_forward_bias = false;
  bool has_fused_weights = false;  // qkv_proj and gate_up_proj.
  bool norms_heads = false;
  bool norms_results = false;  // A norm after each block too.
  float gain_offset = 0;
  double embedding_scale = 1;
  double logit_cap = 0;
  bool takes_positions = true;
  std::optional<Rope> sliding_rope;  // If those layers have their own.

 private:
  Value norm(const Value& x, const Module& module, std::int64_t size) const;
  Value attention(const Value& x, const Module& module, std::int64_t layer, Decoder& decoder) const;
  Value feed_forward(const Value& x, const Module& module) const;
  Value layer(const Value& x, const Module& module, std::int64_t index, Decoder& decoder) const;

  const Request& request_;
  UsualDecoder usual_;
  std::int64_t inner_;
  double epsilon_;
  Activation activation_;
  Rope rope_;
  std::vector<std::int64_t> windows_;  // For each layer.
};

}  // namespace onnxq::models
