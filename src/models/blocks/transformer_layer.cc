#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

Attend TransformerLayer::plain_attention(const Value& bias) const {
  return [bias, shape = heads()](const Projected& merged) { return attend(split_heads(merged, shape), shape, bias); };
}

Value TransformerLayer::operator()(const Value& x, const Module& module, const Value& bias) const {
  return feed_forward_block(attention_block(x, module, attention_names, plain_attention(bias)), module);
}

Value TransformerLayer::attention_block(const Value& x, const Module& module, const AttentionNames& names,
                                        const Attend& attend, const Value* memory) const {
  const Value input = norms_first ? norm(x, module[names.norm]) : x;
  const Value sum = x + attention(input, memory != nullptr ? *memory : input, module, names, attend);
  return norms_first ? sum : norm(sum, module[names.norm]);
}

Value TransformerLayer::feed_forward_block(const Value& x, const Module& module) const {
  const Module gains = module[feed_forward_names.norm];
  return norms_first ? x + feed_forward(norm(x, gains), module) : norm(x + feed_forward(x, module), gains);
}

Value TransformerLayer::attention(const Value& x, const Value& memory, const Module& module,
                                  const AttentionNames& names, const Attend& attend) const {
  const Value mixed = attend({linear(x, module[names.query], width, width, biases.query_and_value),
                              linear(memory, module[names.key], width, width, biases.key),
                              linear(memory, module[names.value], width, width, biases.query_and_value)});
  return linear(mixed, module[names.output], width, width, biases.others);
}

Value TransformerLayer::feed_forward(const Value& x, const Module& module) const {
  const Value wide = activation(linear(x, module[feed_forward_names.up], width, inner, biases.others));
  return linear(wide, module[feed_forward_names.down], inner, width, biases.others);
}

TransformerLayer read_layer(const Config& config, const UsualSizes& usual, const AttentionNames& attention,
                            const FeedForwardNames& feed_forward) {
  const std::int64_t width = config.size("hidden_size", usual.width);
  return {.width = width,
          .head_count = config.divisor("num_attention_heads", usual.heads, width),
          .inner = usual.inner > 0 ? config.size("intermediate_size", usual.inner) : 0,
          .activation = read_activation(config, "hidden_act", usual.activation),
          .epsilon = config.number("layer_norm_eps", usual.epsilon),
          .attention_names = attention,
          .feed_forward_names = feed_forward};
}

}  // namespace onnxq::models
