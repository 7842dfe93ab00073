#include "models/architectures/all.h"
#include "models/blocks/rotary_decoder.h"

namespace onnxq::models {
namespace {

RotaryDecoder qwen(const Request& request, std::int64_t usual_head_width) {
  const Config& config = request.config;
  RotaryDecoder model(
      request, {.vocabulary = 151936, .inner = 22016, .groups = 32, .head_width = usual_head_width, .longest = 32768});
  const std::int64_t first_sliding = config.index("max_window_layers", 28);
  model.slide(config.flag("use_sliding_window", false) ? config.size_or_none("sliding_window", 4096) : 0,
              [=](std::int64_t layer) { return layer >= first_sliding; });
  return model;
}

}  // namespace

Parts qwen2(const Request& request) {
  RotaryDecoder model = qwen(request, 0);
  model.has_projection_bias = true;
  return model.build();
}

Parts qwen3(const Request& request) {
  RotaryDecoder model = qwen(request, 128);
  model.has_projection_bias = model.has_output_bias = request.config.flag("attention_bias", false);
  model.norms_heads = true;
  return model.build();
}

}  // namespace onnxq::models
