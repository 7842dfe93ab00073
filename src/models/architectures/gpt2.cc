#include "models/architectures/gpt2.h"
#include "models/architectures/all.h"
#include "models/blocks/text_generator.h"

namespace onnxq::models {
namespace {

// GPT-2 stores its weights as [in, out].
Value conv1d(const Value& x, const Module& module, std::int64_t in, std::int64_t out) {
  return named(op("MatMul", {x, module.weight({in, out})}), module.node_name("MatMul")) + module.bias(out);
}

Heads read_heads(const Config& config, std::int64_t width) {
  const std::int64_t count = config.divisor("n_head", 12, width);
  Heads heads = {count, width / count};
  if (!config.flag("scale_attn_weights", true)) heads.scale = 1;
  return heads;
}

}  // namespace

Gpt2::Gpt2(const Config& config, const Module& root)
    : config_(config),
      root_(root),
      model_(root.body("transformer")),
      width_(config.size("n_embd", 768)),
      layers_(config.layers("n_layer", 12)),
      heads_(read_heads(config, width_)) {
  model_.ignore({"*.attn.bias", "*.crossattention.bias", "*.masked_bias"});
}

Vocabulary Gpt2::vocabulary() const {
  return {model_["wte"], root_["lm_head"], config_.flag("tie_word_embeddings", true), config_.size("vocab_size", 50257),
          width_};
}

Value Gpt2::operator()(Value x, const Value& positions, Decoder& decoder, const Value& memory) const {
  const std::int64_t inner = config_.size("n_inner", 4 * width_);
  const double epsilon = config_.number("layer_norm_epsilon", 1e-5);
  const Activation activation = read_activation(config_, "activation_function", "gelu_new");
  const bool scales_by_layer = config_.flag("scale_attn_by_inverse_layer_idx", false);
  x = x + embed(positions, model_["wpe"], config_.size("n_positions", 1024), width_);
  for (std::int64_t index = 0; index < layers_; ++index) {
    const Module layer = model_["h"][index];
    const auto normed = [&](const char* name) { return layer_norm(x, layer[name], width_, epsilon); };
    const double scale = scales_by_layer ? 1 / static_cast<double>(index + 1) : 1;
    const Value all = conv1d(normed("ln_1"), layer["attn.c_attn"], width_, 3 * width_);
    const Value mixed = decoder.self(index, as_projected(split(all, {width_, width_, width_})), {.scale = scale});
    x = x + conv1d(mixed, layer["attn.c_proj"], width_, width_);
    if (memory) {
      const Module cross = layer["crossattention"];
      const Value query = conv1d(normed("ln_cross_attn"), cross["q_attn"], width_, width_) * scale;
      const std::vector<Value> pair = split(conv1d(memory, cross["c_attn"], width_, 2 * width_), {width_, width_});
      x = x + conv1d(decoder.cross(index, {query, pair[0], pair[1]}), cross["c_proj"], width_, width_);
    }
    const Value wide = activation(conv1d(normed("ln_2"), layer["mlp.c_fc"], width_, inner));
    x = x + conv1d(wide, layer["mlp.c_proj"], inner, width_);
  }
  return layer_norm(x, model_["ln_f"], width_, epsilon);
}

Parts gpt2(const Request& request) {
  request.config.require_flag("add_cross_attention", false);
  const Gpt2 model(request.config, request.root);
  const auto body = [&](const Value& x, Decoder& decoder) { return model(x, decoder.take_positions(), decoder); };
  return TextGenerator{model.shape(), model.width(), model.vocabulary(), body}.build(request);
}

}  // namespace onnxq::models
