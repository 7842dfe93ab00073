#include "models/architectures/all.h"
#include "models/blocks/rotary_decoder.h"

namespace onnxq::models {

Parts llama(const Request& request) {
  RotaryDecoder model(request, {});
  model.has_projection_bias = model.has_output_bias = request.config.flag("attention_bias", false);
  model.has_feed_forward_bias = request.config.flag("mlp_bias", false);
  return model.build();
}

Parts mistral(const Request& request) {
  RotaryDecoder model(request, {.inner = 14336, .groups = 8, .longest = 131072});
  model.slide(request.config.size_or_none("sliding_window", 4096), [](std::int64_t) { return true; });
  return model.build();
}

}  // namespace onnxq::models
