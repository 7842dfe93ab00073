#include "models/blocks/rotary_decoder.h"

#include <algorithm>

#include "models/blocks/text_generator.h"

namespace onnxq::models {
namespace {

Heads read_heads(const Config& config, const UsualDecoder& usual, std::int64_t width) {
  const std::int64_t count = config.size("num_attention_heads", usual.heads);
  const bool has_usual_groups = usual.groups > 0 && !config.field().has("num_key_value_heads");
  return {count, config.size("head_dim", usual.head_width > 0 ? usual.head_width : width / count),
          config.divisor("num_key_value_heads", has_usual_groups ? usual.groups : count, count)};
}

}  // namespace

RotaryDecoder::RotaryDecoder(const Request& request, const UsualDecoder& usual)
    : width(request.config.size("hidden_size", usual.width)),
      longest(request.config.size("max_position_embeddings", usual.longest, INT32_MAX)),
      heads(read_heads(request.config, usual, width)),
      request_(request),
      usual_(usual),
      inner_(request.config.size("intermediate_size", usual.inner)),
      epsilon_(request.config.number("rms_norm_eps", usual.epsilon)),
      activation_(read_activation(request.config, usual.activation_key, usual.activation)),
      rope_(request.config, heads.width, longest, usual.rope),
      windows_(request.config.layers("num_hidden_layers", usual.layers)) {}

void RotaryDecoder::slide(std::int64_t window, const std::function<bool(std::int64_t)>& is_sliding) {
  const std::vector<bool> listed = request_.config.sliding_layers(std::ssize(windows_));
  if (window == 0 && std::ranges::count(listed, true) > 0) request_.config.refuse("layer_types");
  for (std::int64_t index = 0; index < std::ssize(windows_); ++index)
    windows_[index] = (listed.empty() ? is_sliding(index) : listed[index]) ? window : 0;
}

Value RotaryDecoder::norm(const Value& x, const Module& module, std::int64_t size) const {
  return rms_norm(x, module, size, epsilon_, gain_offset);
}

Value RotaryDecoder::attention(const Value& x, const Module& module, std::int64_t layer, Decoder& decoder) const {
  const std::int64_t all = heads.count * heads.width;
  const std::int64_t shared = heads.groups * heads.width;
  const auto project = [&](const char* name, std::int64_t out) {
    return linear(x, module[name], width, out, has_projection_bias);
  };
  Projected merged = has_fused_weights
                         ? as_projected(fused_linear(x, module["qkv_proj"], width, {all, shared, shared}, false))
                         : Projected{project("q_proj", all), project("k_proj", shared), project("v_proj", shared)};
  if (norms_heads) {
    const auto by_head = [&](const Value& joined, const char* name, std::int64_t count) {
      return reshape(norm(reshape(joined, {0, 0, count, heads.width}), module[name], heads.width),
                     {0, 0, count * heads.width});
    };
    merged = {by_head(merged.query, "q_norm", heads.count), by_head(merged.key, "k_norm", heads.groups), merged.value};
  }
  const std::int64_t window = windows_[layer];
  const Value mixed = decoder.self(layer, merged, {window, window > 0 && sliding_rope ? &*sliding_rope : &rope_});
  return linear(mixed, module["o_proj"], all, width, has_output_bias);
}

Value RotaryDecoder::feed_forward(const Value& x, const Module& module) const {
  const std::vector<Value> wide =
      has_fused_weights ? fused_linear(x, module["gate_up_proj"], width, {inner_, inner_}, false)
                        : std::vector{linear(x, module["gate_proj"], width, inner_, has_feed_forward_bias),
                                      linear(x, module["up_proj"], width, inner_, has_feed_forward_bias)};
  return linear(activation_(wide[0]) * wide[1], module["down_proj"], inner_, width, has_feed_forward_bias);
}

Value RotaryDecoder::layer(const Value& x, const Module& module, std::int64_t index, Decoder& decoder) const {
  const auto normed = [&](const Value& value, const char* name) { return norm(value, module[name], width); };
  const Value attended = attention(normed(x, "input_layernorm"), module["self_attn"], index, decoder);
  if (!norms_results) {
    const Value sum = x + attended;
    return sum + feed_forward(normed(sum, "post_attention_layernorm"), module["mlp"]);
  }
  const Value sum = x + normed(attended, "post_attention_layernorm");
  return sum +
         normed(feed_forward(normed(sum, "pre_feedforward_layernorm"), module["mlp"]), "post_feedforward_layernorm");
}

Parts RotaryDecoder::build() const {
  const Config& config = request_.config;
  const Module model = request_.root.body("model");
  const auto body = [&](Value x, Decoder& decoder) {
    if (takes_positions) decoder.take_positions_for(rope_);
    x = x * embedding_scale;
    for (std::int64_t index = 0; index < std::ssize(windows_); ++index)
      x = layer(x, model["layers"][index], index, decoder);
    return norm(x, model["norm"], width);
  };
  const Vocabulary vocabulary(model["embed_tokens"], request_.root["lm_head"],
                              config.flag("tie_word_embeddings", usual_.is_tied),
                              config.size("vocab_size", usual_.vocabulary), width);
  return TextGenerator{{std::ssize(windows_), heads}, width, vocabulary, body, logit_cap}.build(request_);
}

}  // namespace onnxq::models
