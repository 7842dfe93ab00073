#include "models/architectures/all.h"
#include "models/architectures/vit.h"
#include "models/blocks/image.h"
#include "tensor/views.h"

namespace onnxq::models {
namespace {

// The learned positions, with those of the patches stretched to the image's size.
Value positions(const Module& embeddings, const Patches& patches, const Value& pixels, std::int64_t width) {
  const TensorPtr all = viewed_as(embeddings.tensor("position_embeddings", {1, 1 + patches.count(), width}),
                                  {1 + patches.count(), width});
  const Value grid =
      constant(viewed_as(rows_of(all, 1, patches.count()), {1, patches.across, patches.across, width}, ".patches"));
  const Value sizes = concat({list({1, width}), slice(op("Shape", {pixels}), 0, 2) / integer(patches.side)}, 0);
  const Value stretched =
      op("Resize", {transpose(grid, {0, 3, 1, 2}), Value(), Value(), sizes}, {string_attribute("mode", "cubic")});
  return concat({constant(viewed_as(rows_of(all, 0, 1), {1, 1, width}, ".class")),
                 transpose(reshape(stretched, {1, width, -1}), {0, 2, 1})},
                1);
}

Value gated_feed_forward(const Value& x, const Module& mlp, const TransformerLayer& layer) {
  const std::int64_t inner = (layer.inner * 2 / 3 + 7) / 8 * 8;
  const std::vector<Value> wide = fused_linear(x, mlp["weights_in"], layer.width, {inner, inner});
  return linear(find_activation("silu")(wide[0]) * wide[1], mlp["weights_out"], inner, layer.width);
}

}  // namespace

Parts dinov2(const Request& request) {
  const Config& config = request.config;
  const Module model = request.root.body("dinov2");
  model.ignore({"embeddings.mask_token"});
  TransformerLayer layer =
      read_layer(config, {.inner = 0, .epsilon = 1e-6}, kVitAttention, {"mlp.fc1", "mlp.fc2", "norm2"});
  const std::int64_t width = layer.width;
  const auto ratio = config.find("mlp_ratio");
  layer.inner = static_cast<std::int64_t>(static_cast<double>(width) * (ratio ? ratio->number(0, 1024) : 4));
  layer.biases.query_and_value = layer.biases.key = config.flag("qkv_bias", true);
  const bool is_gated = config.flag("use_swiglu_ffn", false);

  Part part;
  const Value pixels = pixel_values(part);
  const Patches patches(config, 14);
  const Module embeddings = model["embeddings"];
  Value x = concat({token_for_each_row(embeddings.tensor("cls_token", {1, 1, width}), pixels),
                    patches.embed(pixels, embeddings["patch_embeddings.projection"], width)},
                   1);
  x = x + positions(embeddings, patches, pixels, width);
  const std::int64_t count = config.layers("num_hidden_layers", 12);
  for (std::int64_t index = 0; index < count; ++index) {
    const Module own = model["encoder.layer"][index];
    const auto scale = [&](const char* name) { return constant(own[name].tensor("lambda1", {width})); };
    Value input = layer.norm(x, own["norm1"]);
    x = x + layer.attention(input, input, own, kVitAttention, layer.plain_attention()) * scale("layer_scale1");
    input = layer.norm(x, own["norm2"]);
    x = x + (is_gated ? gated_feed_forward(input, own["mlp"], layer) : layer.feed_forward(input, own)) *
                scale("layer_scale2");
  }
  x = layer.norm(x, model["layernorm"]);
  return image_model(request, part, x, width, concat({pick(x, 1, 0), reduce("ReduceMean", slice(x, 1, 1), 1)}, 1),
                     2 * width);
}

}  // namespace onnxq::models
