#include "models/architectures/bert.h"
#include "models/architectures/all.h"

namespace onnxq::models {

BertFamily::BertFamily(const Request& checkpoint, std::string_view prefix, std::string_view head,
                       std::int64_t usual_vocabulary)
    : request(checkpoint),
      model(request.root.body(prefix)),
      layer(read_layer(request.config, {},
                       {"attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
                        "attention.output.LayerNorm"},
                       {"intermediate.dense", "output.dense", "output.LayerNorm"})),
      vocabulary(model["embeddings.word_embeddings"], request.root[head]["decoder"],
                 request.config.flag("tie_word_embeddings", true), request.config.size("vocab_size", usual_vocabulary),
                 layer.width),
      encoder{.width = layer.width, .vocabulary_size = vocabulary.size()} {
  request.config.require_text("position_embedding_type", "absolute");
  request.config.require_flag("is_decoder", false);
  request.config.require_flag("add_cross_attention", false);
  layer.norms_first = false;
  // Any checkpoint may have these from pre-training.
  model.ignore({"pooler.dense.*", "embeddings.token_type_ids"});
  request.root.ignore({"cls.seq_relationship.*"});
}

Value BertFamily::encode(const Value& embeddings, const Value& bias) const {
  Value x = layer.norm(embeddings, model["embeddings.LayerNorm"]);
  const std::int64_t count = request.config.layers("num_hidden_layers", 12);
  for (std::int64_t index = 0; index < count; ++index) x = layer(x, model["encoder.layer"][index], bias);
  return x;
}

Value BertFamily::embed_positions(const Value& positions) const {
  return embed(positions, model["embeddings.position_embeddings"], request.config.size("max_position_embeddings", 512),
               layer.width);
}

Value BertFamily::embed_types(const Value& types) const {
  return embed(types, model["embeddings.token_type_embeddings"], request.config.size("type_vocab_size", 2),
               layer.width);
}

Value BertFamily::decode_words(const Value& transformed, const Module& head) const {
  return vocabulary.score(transformed) +
         constant(head["decoder"].tensor("bias", {vocabulary.size()}, {head.name_of("bias")}));
}

void BertFamily::add_roberta_heads() {
  const auto words = [this](const Value& x) {
    const Module head = request.root["lm_head"];
    return decode_words(layer.norm(gelu(linear(x, head["dense"], layer.width, layer.width)), head["layer_norm"]), head);
  };
  const auto classes = [this](const Value& x) {
    const Value pooled = tanh(linear(pick(x, 1, 0), request.root["classifier.dense"], layer.width, layer.width));
    return linear(pooled, request.root["classifier.out_proj"], layer.width, request.config.labels());
  };
  encoder.masked_words = {words, {"lm_head.*"}};
  encoder.text_classes = {classes, {}};
}

Parts bert(const Request& request) {
  BertFamily family(request, "bert", "cls.predictions", 30522);
  TextEncoder& encoder = family.encoder;
  const std::int64_t width = encoder.width;
  const auto words = [&](const Value& x) {
    const Module head = request.root["cls.predictions"];
    const Value turned = family.layer.activation(linear(x, head["transform.dense"], width, width));
    return family.decode_words(family.layer.norm(turned, head["transform.LayerNorm"]), head);
  };
  const auto classes = [&](const Value& x) {
    const Value pooled = tanh(linear(pick(x, 1, 0), family.model["pooler.dense"], width, width));
    return linear(pooled, request.root["classifier"], width, request.config.labels());
  };
  encoder.masked_words = {words, {"cls.predictions.*"}};
  encoder.text_classes = {classes, {}};
  const Value tokens =
      family.vocabulary.embed(encoder.ids) + family.embed_types(encoder.part.integers("token_type_ids"));
  const Value embeddings = tokens + family.embed_positions(positions_of(encoder.ids));
  return encoder.build(request, family.encode(embeddings, padding_bias(encoder.mask)));
}

}  // namespace onnxq::models
