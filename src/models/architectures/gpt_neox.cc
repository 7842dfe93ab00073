#include "models/architectures/all.h"
#include "models/blocks/text_generator.h"
#include "tensor/views.h"

namespace onnxq::models {
namespace {

// The checkpoint has query, key and value of one head, and then those of the next.
Projected project(const Value& x, const Module& module, const Heads& heads, bool has_bias) {
  const std::int64_t width = heads.count * heads.width;
  const TensorPtr weight = module.tensor("weight", {3 * width, width});
  Dims order;
  for (std::int64_t place = 0; place < 3 * heads.count; ++place)
    order.push_back(place % heads.count * 3 + place / heads.count);
  Value all = product(x, reordered_along(weight, 0, order), module.node_name("MatMul"));
  if (has_bias) all = all + constant(reordered_along(module.tensor("bias", {3 * width}), 0, order));
  return as_projected(split(all, {width, width, width}));
}

}  // namespace

Parts gpt_neox(const Request& request) {
  const Config& config = request.config;
  const Module model = request.root.body("gpt_neox");
  model.ignore({"*.attention.bias", "*.attention.masked_bias"});
  const std::int64_t width = config.size("hidden_size", 6144);
  const std::int64_t inner = config.size("intermediate_size", 24576);
  const std::int64_t count = config.divisor("num_attention_heads", 64, width);
  const DecoderShape shape = {config.layers("num_hidden_layers", 44), {count, width / count}};
  const double epsilon = config.number("layer_norm_eps", 1e-5);
  const Activation activation = read_activation(config, "hidden_act", "gelu");
  const bool has_bias = config.flag("attention_bias", true);
  const bool is_parallel = config.flag("use_parallel_residual", true);
  const Rope rope(config, shape.heads.width, config.size("max_position_embeddings", 2048, INT32_MAX),
                  {.base = "rotary_emb_base", .fraction = "rotary_pct", .usual_fraction = 0.25});

  const auto body = [&](Value x, Decoder& decoder) {
    decoder.take_positions_for(rope);
    for (std::int64_t index = 0; index < shape.layers; ++index) {
      const Module layer = model["layers"][index];
      const Projected merged = project(layer_norm(x, layer["input_layernorm"], width, epsilon),
                                       layer["attention.query_key_value"], shape.heads, has_bias);
      const Value sum =
          x + linear(decoder.self(index, merged, {.rope = &rope}), layer["attention.dense"], width, width, has_bias);
      const Value input = layer_norm(is_parallel ? x : sum, layer["post_attention_layernorm"], width, epsilon);
      const Value wide = activation(linear(input, layer["mlp.dense_h_to_4h"], width, inner));
      x = sum + linear(wide, layer["mlp.dense_4h_to_h"], inner, width);
    }
    return layer_norm(x, model["final_layer_norm"], width, epsilon);
  };
  const Module head = request.root[request.root["lm_head"].exists() ? "lm_head" : "embed_out"];
  const Vocabulary vocabulary(model["embed_in"], head, config.flag("tie_word_embeddings", false),
                              config.size("vocab_size", 50432), width);
  return TextGenerator{shape, width, vocabulary, body}.build(request);
}

}  // namespace onnxq::models
