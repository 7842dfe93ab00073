#include "base/text.h"
#include "models/architectures/all.h"
#include "models/blocks/image.h"
#include "models/blocks/towers.h"
#include "tensor/views.h"

namespace onnxq::models {
namespace {

struct Features {
  Value hidden;
  Value pooled;
};

Features of_text(const Tower& tower, const Value& ids, std::int64_t out) {
  const Value hidden =
      tower.layer.norm(tower.encode(tower.embed_text(ids, 32000, 64)), tower.model["final_layer_norm"]);
  return {hidden, linear(pick(hidden, 1, -1), tower.model["head"], tower.layer.width, out)};
}

// A learned query attends to all patches.
Value pool(const TransformerLayer& layer, const Module& head, const Value& hidden) {
  const std::int64_t width = layer.width;
  const TensorPtr weight = head["attention"].tensor("in_proj_weight", {3 * width, width});
  const TensorPtr bias = head["attention"].tensor("in_proj_bias", {3 * width});
  const auto project = [&](const Value& x, std::int64_t third) {
    const std::string suffix = formatted(".{}", third);
    return product(x, viewed_as(rows_of(weight, third * width, width), {width, width}, suffix),
                   head["attention"].node_name("MatMul")) +
           constant(viewed_as(rows_of(bias, third * width, width), {width}, suffix));
  };
  const Value probe = token_for_each_row(head.tensor("probe", {1, 1, width}), hidden);
  const Value mixed = layer.plain_attention()({project(probe, 0), project(hidden, 1), project(hidden, 2)});
  const Value x = linear(mixed, head["attention.out_proj"], width, width);
  return pick(x + layer.feed_forward(layer.norm(x, head["layernorm"]), head), 1, 0);
}

Features of_image(const Tower& tower, const Value& pixels) {
  const std::int64_t width = tower.layer.width;
  const Patches patches(tower.config, 16);
  Value x = patches.embed(pixels, tower.model["embeddings.patch_embedding"], width);
  x = tower.encode(x + tower.model["embeddings.position_embedding"].weight({patches.count(), width}));
  x = tower.layer.norm(x, tower.model["post_layernorm"]);
  return {x, pool(tower.layer, tower.model["head"], x)};
}

ModelGraph half(Part& part, const Features& features, std::int64_t width, std::int64_t out) {
  part.output("last_hidden_state", features.hidden, {kBatch, kSteps, width});
  part.output("pooler_output", features.pooled, {kBatch, out});
  return part.model();
}

}  // namespace

Parts siglip(const Request& request) {
  request.require({Task::kImagesAndTexts, Task::kFeatures});
  const UsualSizes usual = {.activation = "gelu_pytorch_tanh", .epsilon = 1e-6};
  const Tower text(request, "text", usual);
  const Tower vision(request, "vision", usual);
  vision.config.require_flag("vision_use_head", true);
  const std::int64_t out = vision.layer.width;

  Part both;
  const Value texts = of_text(text, both.integers("input_ids", {kTexts, kSteps}), out).pooled;
  const Value images = of_image(vision, pixel_values(both, kImages)).pooled;
  const Value bias = constant(request.root.tensor("logit_bias", {1}));
  add_similarities(both, texts, images, out, request.root.tensor("logit_scale", {1}), bias);
  Part text_part;
  Part vision_part;
  return {{"model", both.model()},
          {"text_model", half(text_part, of_text(text, text_part.integers("input_ids"), out), text.layer.width, out)},
          {"vision_model", half(vision_part, of_image(vision, pixel_values(vision_part)), out, out)}};
}

}  // namespace onnxq::models
