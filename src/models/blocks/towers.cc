#include "models/blocks/towers.h"
#include "base/text.h"
#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {
namespace {

// Old CLIP configs have each section twice, and then the second alone counts.
Config section_of(const Config& config, std::string_view kind) {
  const std::string older = formatted("{}_config_dict", kind);
  return config.section(config.find(older) ? older : formatted("{}_config", kind));
}

}  // namespace

Tower::Tower(const Request& request, std::string_view kind, const UsualSizes& usual)
    : config(section_of(request.config, kind)),
      model(request.root[formatted("{}_model", kind)]),
      layer(
          read_layer(config, usual,
                     {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj", "layer_norm1"},
                     {"mlp.fc1", "mlp.fc2", "layer_norm2"})) {}

Value Tower::embed_text(const Value& ids, std::int64_t usual_vocabulary, std::int64_t usual_longest) const {
  const Value tokens =
      embed(ids, model["embeddings.token_embedding"], config.size("vocab_size", usual_vocabulary), layer.width);
  return tokens + embed(positions_of(ids), model["embeddings.position_embedding"],
                        config.size("max_position_embeddings", usual_longest), layer.width);
}

Value Tower::encode(Value x, const Value& bias) const {
  const std::int64_t count = config.layers("num_hidden_layers", 12);
  for (std::int64_t index = 0; index < count; ++index) x = layer(x, model["encoder.layers"][index], bias);
  return x;
}

void add_similarities(Part& part, const Value& texts, const Value& images, std::int64_t width,
                      const TensorPtr& log_scale, const Value& bias) {
  const Value unit_texts = normalized(texts);
  const Value unit_images = normalized(images);
  Value logits = op("MatMul", {unit_texts, transpose(unit_images, {1, 0})}) * op("Exp", {constant(log_scale)});
  if (bias) logits = logits + bias;
  part.output("logits_per_image", transpose(logits, {1, 0}), {kImages, kTexts});
  part.output("logits_per_text", logits, {kTexts, kImages});
  part.output("text_embeds", unit_texts, {kTexts, width});
  part.output("image_embeds", unit_images, {kImages, width});
}

}  // namespace onnxq::models
