#include "models/architectures/vit.h"
#include "models/architectures/all.h"
#include "models/blocks/image.h"

namespace onnxq::models {

ImageFeatures vit_features(const Config& config, const Module& model, const Value& pixels) {
  model.ignore({"pooler.*", "embeddings.mask_token"});
  TransformerLayer layer =
      read_layer(config, {}, kVitAttention, {"intermediate.dense", "output.dense", "layernorm_after"});
  layer.biases.query_and_value = layer.biases.key = config.flag("qkv_bias", true);
  const std::int64_t width = layer.width;
  const Patches patches(config, 16);
  const Module embeddings = model["embeddings"];
  Value x = concat({token_for_each_row(embeddings.tensor("cls_token", {1, 1, width}), pixels),
                    patches.embed(pixels, embeddings["patch_embeddings.projection"], width)},
                   1);
  x = x + constant(embeddings.tensor("position_embeddings", {1, 1 + patches.count(), width}));
  const std::int64_t count = config.layers("num_hidden_layers", 12);
  for (std::int64_t index = 0; index < count; ++index) x = layer(x, model["encoder.layer"][index]);
  return {layer.norm(x, model["layernorm"]), width};
}

Parts vit(const Request& request) {
  Part part;
  const auto [hidden, width] = vit_features(request.config, request.root.body("vit"), pixel_values(part));
  return image_model(request, part, hidden, width, pick(hidden, 1, 0), width);
}

}  // namespace onnxq::models
