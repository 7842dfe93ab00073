#include <array>
#include "models/architectures/all.h"
#include "models/blocks/rope.h"
#include "models/blocks/sentence_embedding.h"
#include "models/blocks/text_encoder.h"

namespace onnxq::models {
namespace {

Value norm(const Config& config, const Value& x, const Module& module, std::int64_t width) {
  return layer_norm(x, module, width, config.number("norm_eps", 1e-5), config.flag("norm_bias", false));
}

Value encode(const Config& config, const Module& model, const TextEncoder& encoder, Value x) {
  const std::int64_t width = encoder.width;
  const std::int64_t inner = config.size("intermediate_size", 1152);
  const std::int64_t count = config.divisor("num_attention_heads", 12, width);
  const Heads heads = {count, width / count};
  const Activation activation = read_activation(config, "hidden_activation", "gelu");
  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);
  const std::int64_t layers = config.layers("num_hidden_layers", 22);
  const std::vector<bool> listed = config.sliding_layers(layers);
  const std::int64_t period = listed.empty() ? config.size("global_attn_every_n_layers", 3) : 1;

  // Of the layers that see all, and of those with a window.
  const Value places = positions_of(encoder.ids);
  const std::int64_t reach = config.size("local_attention", 128) / 2;
  const std::array biases = {padding_bias(encoder.mask),
                             window_bias(encoder.mask, distances(places, places), -reach, reach)};
  const auto angles_of = [&](const RopeKeys& keys) {
    return Rope(config, heads.width, config.size("max_position_embeddings", 8192), keys).angles(unsqueeze(places, {0}));
  };
  if (config.field().has("local_rope_theta") && !config.find("local_rope_theta")) config.refuse("local_rope_theta");
  const std::array angles = {
      angles_of({.base = "global_rope_theta", .usual_base = 160000, .layer_type = "full_attention"}),
      angles_of({.base = "local_rope_theta", .layer_type = "sliding_attention"})};

  x = norm(config, x, model["embeddings.norm"], width);
  for (std::int64_t index = 0; index < layers; ++index) {
    const Module layer = model["layers"][index];
    const std::size_t kind = (listed.empty() ? index % period != 0 : listed[index]) ? 1 : 0;
    const Value input = index == 0 ? x : norm(config, x, layer["attn_norm"], width);
    const Projected merged =
        as_projected(fused_linear(input, layer["attn.Wqkv"], width, {width, width, width}, attention_bias));
    const Value mixed = attend(rotate(split_heads(merged, heads), angles.at(kind)), heads, biases.at(kind));
    x = x + linear(mixed, layer["attn.Wo"], width, width, attention_bias);
    const auto wide =
        fused_linear(norm(config, x, layer["mlp_norm"], width), layer["mlp.Wi"], width, {inner, inner}, mlp_bias);
    x = x + linear(activation(wide[0]) * wide[1], layer["mlp.Wo"], inner, width, mlp_bias);
  }
  return norm(config, x, model["final_norm"], width);
}

}  // namespace

Parts modernbert(const Request& request) {
  const Config& config = request.config;
  const Module& root = request.root;
  const Module model = root.body("model");
  const std::int64_t width = config.size("hidden_size", 768);
  const Vocabulary vocabulary(model["embeddings.tok_embeddings"], root["decoder"],
                              config.flag("tie_word_embeddings", true), config.size("vocab_size", 50368), width);
  TextEncoder encoder = {.width = width, .vocabulary_size = vocabulary.size()};
  const auto head = [&](const Value& x) {
    const Value dense = linear(x, root["head.dense"], width, width, config.flag("classifier_bias", false));
    return norm(config, read_activation(config, "classifier_activation", "gelu")(dense), root["head.norm"], width);
  };
  const auto words = [&](const Value& x) {
    const Value scores = vocabulary.score(head(x));
    return config.flag("decoder_bias", true) ? scores + root["decoder"].bias(vocabulary.size()) : scores;
  };
  const auto classes = [&](const Value& x) {
    const bool takes_mean = config.text("classifier_pooling", "cls") == "mean";
    if (!takes_mean) config.require_text("classifier_pooling", "cls");
    return linear(head(takes_mean ? mean_of_tokens(x, encoder.mask) : pick(x, 1, 0)), root["classifier"], width,
                  config.labels());
  };
  encoder.masked_words = {words, {"head.*", "decoder.*"}};
  encoder.text_classes = {classes, {"head.*"}};
  encoder.before_token_scores = {head, {"head.*"}};
  encoder.answers_module = "classifier";
  return encoder.build(request, encode(config, model, encoder, vocabulary.embed(encoder.ids)));
}

}  // namespace onnxq::models
