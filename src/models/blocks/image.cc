#include "models/blocks/image.h"

#include "models/blocks/layers.h"

namespace onnxq::models {
namespace {

std::int64_t side_of_square(const Config& config, std::string_view key, std::int64_t usual) {
  constexpr std::int64_t kLargestSide = 1 << 14;
  const auto found = config.find(key);
  if (found && found->is_list()) config.refuse(key);
  return config.size(key, usual, kLargestSide);
}

}  // namespace

Patches::Patches(const Config& config, std::int64_t usual_side)
    : channels(config.size("num_channels", 3)),
      side(side_of_square(config, "patch_size", usual_side)),
      across(side_of_square(config, "image_size", 224) / side) {
  if (across == 0) config.field().fail("has a patch_size above its image_size");
}

Value Patches::embed(const Value& pixels, const Module& projection, std::int64_t width, bool has_bias) const {
  const Value grid = op(
      "Conv", {pixels, projection.weight({width, channels, side, side}), has_bias ? projection.bias(width) : Value()},
      {ints_attribute("kernel_shape", {side, side}), ints_attribute("strides", {side, side})});
  return transpose(reshape(named(grid, projection.node_name("Conv")), {0, width, -1}), {0, 2, 1});
}

Value pixel_values(Part& part, const char* batch) {
  return part.input("pixel_values", {batch, "num_channels", "height", "width"});
}

Value token_for_each_row(const TensorPtr& token, const Value& like) {
  return op("Expand", {constant(token), concat({sizes_of(like, 0), list({1, 1})}, 0)});
}

Parts image_model(const Request& request, Part part, const Value& hidden, std::int64_t width, const Value& summary,
                  std::int64_t summary_width) {
  request.require({Task::kFeatures, Task::kImageClasses});
  if (request.task == Task::kFeatures) {
    request.root.ignore({"classifier.*"});
    part.output("last_hidden_state", hidden, {kBatch, kSteps, width});
  } else {
    const std::int64_t labels = request.config.labels();
    part.output("logits", linear(summary, request.root["classifier"], summary_width, labels), {kBatch, labels});
  }
  return {{"model", part.model()}};
}

}  // namespace onnxq::models
