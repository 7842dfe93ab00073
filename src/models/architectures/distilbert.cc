#include "models/architectures/all.h"
#include "models/blocks/text_encoder.h"
#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

Parts distilbert(const Request& request) {
  const Config& config = request.config;
  const Module& root = request.root;
  const Module model = root.body("distilbert");
  const std::int64_t width = config.size("dim", 768);
  const TransformerLayer layer = {.width = width,
                                  .head_count = config.divisor("n_heads", 12, width),
                                  .inner = config.size("hidden_dim", 3072),
                                  .activation = read_activation(config, "activation", "gelu"),
                                  .epsilon = 1e-12,
                                  .norms_first = false,
                                  .attention_names = {"attention.q_lin", "attention.k_lin", "attention.v_lin",
                                                      "attention.out_lin", "sa_layer_norm"},
                                  .feed_forward_names = {"ffn.lin1", "ffn.lin2", "output_layer_norm"}};
  const Vocabulary vocabulary(model["embeddings.word_embeddings"], root["vocab_projector"],
                              config.flag("tie_word_embeddings", true), config.size("vocab_size", 30522), width);
  const auto words = [&](const Value& x) {
    const Value turned = layer.activation(linear(x, root["vocab_transform"], width, width));
    return vocabulary.score(layer.norm(turned, root["vocab_layer_norm"])) +
           root["vocab_projector"].bias(vocabulary.size());
  };
  const auto classes = [&](const Value& x) {
    const Value pooled = op("Relu", {linear(pick(x, 1, 0), root["pre_classifier"], width, width)});
    return linear(pooled, root["classifier"], width, config.labels());
  };
  TextEncoder encoder = {.width = width,
                         .vocabulary_size = vocabulary.size(),
                         .masked_words = {words, {"vocab_*"}},
                         .text_classes = {classes, {"pre_classifier.*"}}};

  const Value positions = embed(positions_of(encoder.ids), model["embeddings.position_embeddings"],
                                config.size("max_position_embeddings", 512), width);
  Value x = layer.norm(vocabulary.embed(encoder.ids) + positions, model["embeddings.LayerNorm"]);
  const Value bias = padding_bias(encoder.mask);
  const std::int64_t count = config.layers("n_layers", 6);
  for (std::int64_t index = 0; index < count; ++index) x = layer(x, model["transformer.layer"][index], bias);
  return encoder.build(request, x);
}

}  // namespace onnxq::models
