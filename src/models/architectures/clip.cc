#include "models/architectures/all.h"
#include "models/blocks/image.h"
#include "models/blocks/sentence_embedding.h"
#include "models/blocks/towers.h"

namespace onnxq::models {
namespace {

Value pooled_text(const Tower& tower, const Value& ids, const Value& mask) {
  constexpr std::int64_t kOldEndId = 2;  // Such configs are wrong, and the end is the highest id.
  const Value places = positions_of(ids);
  const Value hidden = tower.encode(tower.embed_text(ids, 49408, 77), window_bias(mask, distances(places, places), 0));
  const std::int64_t end = tower.config.index("eos_token_id", 49407);
  const Value last = end == kOldEndId ? reduce("ReduceMax", ids, 1, true) : integer(end);
  return tower.layer.norm(marked_step(hidden, op("Equal", {ids, last})), tower.model["final_layer_norm"]);
}

Value pooled_image(const Tower& tower, const Value& pixels) {
  const std::int64_t width = tower.layer.width;
  const Patches patches(tower.config, 32);
  const Module embeddings = tower.model["embeddings"];
  Value x = concat({token_for_each_row(viewed_as(embeddings.tensor("class_embedding", {width}), {1, 1, width}), pixels),
                    patches.embed(pixels, embeddings["patch_embedding"], width, false)},
                   1);
  x = x + embeddings["position_embedding"].weight({1 + patches.count(), width});
  x = tower.encode(tower.layer.norm(x, tower.model["pre_layrnorm"]));
  return tower.layer.norm(pick(x, 1, 0), tower.model["post_layernorm"]);
}

}  // namespace

Parts clip(const Request& request) {
  request.require({Task::kImagesAndTexts, Task::kFeatures});
  const Tower text(request, "text", {512, 8, 2048, "quick_gelu", 1e-5});
  const Tower vision(request, "vision", {.activation = "quick_gelu", .epsilon = 1e-5});
  const std::int64_t width = request.config.size("projection_dim", 512);
  const auto of_text = [&](const Value& ids, const Value& mask) {
    return linear(pooled_text(text, ids, mask), request.root["text_projection"], text.layer.width, width, false);
  };
  const auto of_image = [&](const Value& pixels) {
    return linear(pooled_image(vision, pixels), request.root["visual_projection"], vision.layer.width, width, false);
  };

  Part both;
  const Value ids = both.integers("input_ids", {kTexts, kSteps});
  const Value images = of_image(pixel_values(both, kImages));
  const Value texts = of_text(ids, both.integers("attention_mask", {kTexts, kSteps}));
  add_similarities(both, texts, images, width, request.root.tensor("logit_scale", {}));
  Part text_part;
  text_part.output("text_embeds", of_text(text_part.integers("input_ids"), {}), {kBatch, width});
  Part vision_part;
  vision_part.output("image_embeds", of_image(pixel_values(vision_part)), {kBatch, width});
  return {{"model", both.model()}, {"text_model", text_part.model()}, {"vision_model", vision_part.model()}};
}

}  // namespace onnxq::models
