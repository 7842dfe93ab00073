#include "models/blocks/bart_stack.h"

#include "base/text.h"

namespace onnxq::models {

BartStack BartStack::read(const Config& config, std::string_view side, std::int64_t width, const Usual& usual) {
  return {named_layer({.width = width,
                       .head_count = config.divisor(formatted("{}_attention_heads", side), usual.heads, width),
                       .inner = config.size(formatted("{}_ffn_dim", side), usual.inner),
                       .activation = read_activation(config, "activation_function", "gelu")}),
          config.layers(formatted("{}_layers", side), usual.layers)};
}

TransformerLayer BartStack::named_layer(TransformerLayer layer) {
  layer.attention_names = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj",
                           "self_attn_layer_norm"};
  layer.feed_forward_names = {"fc1", "fc2", "final_layer_norm"};
  return layer;
}

Value BartStack::encode(Value x, const Module& module, const Value& bias) const {
  for (std::int64_t index = 0; index < count; ++index) x = layer(x, module["layers"][index], bias);
  return x;
}

Value BartStack::decode(Value x, const Module& module, Decoder& decoder, const Memory& memory,
                        std::vector<Value>* cross_weights) const {
  constexpr AttentionNames kCross = {"encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj",
                                     "encoder_attn.out_proj", "encoder_attn_layer_norm"};
  for (std::int64_t index = 0; index < count; ++index) {
    const Module own = module["layers"][index];
    const auto self = [&](const Projected& merged) { return decoder.self(index, merged); };
    const auto cross = [&](const Projected& merged) {
      return decoder.cross(index, merged, memory.bias,
                           cross_weights != nullptr ? &cross_weights->emplace_back() : nullptr);
    };
    x = layer.attention_block(x, own, layer.attention_names, self);
    x = layer.feed_forward_block(layer.attention_block(x, own, kCross, cross, &memory.states), own);
  }
  return x;
}

}  // namespace onnxq::models
