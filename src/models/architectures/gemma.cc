#include <cmath>
#include "models/architectures/all.h"
#include "models/blocks/rotary_decoder.h"

namespace onnxq::models {
namespace {

// Every `period`th layer sees the whole text.
RotaryDecoder gemma(const Request& request, std::int64_t vocabulary, const RopeKeys& rope, std::int64_t period) {
  const Config& config = request.config;
  RotaryDecoder model(request, {.vocabulary = vocabulary,
                                .width = 2304,
                                .inner = 9216,
                                .layers = 26,
                                .heads = 8,
                                .groups = 4,
                                .head_width = 256,
                                .longest = rope.layer_type.empty() ? 8192 : 131072,
                                .activation_key = "hidden_activation",
                                .activation = "gelu_pytorch_tanh",
                                .is_tied = true,
                                .rope = rope});
  model.heads.scale = 1 / std::sqrt(config.number("query_pre_attn_scalar", 256));
  model.has_projection_bias = model.has_output_bias = config.flag("attention_bias", false);
  model.norms_results = true;
  model.gain_offset = 1;
  model.embedding_scale = std::sqrt(static_cast<double>(model.width));
  model.takes_positions = false;
  model.slide(config.size_or_none("sliding_window", 4096),
              [=](std::int64_t layer) { return (layer + 1) % period != 0; });
  return model;
}

}  // namespace

Parts gemma2(const Request& request) {
  RotaryDecoder model = gemma(request, 256000, {}, 2);
  model.heads.cap = request.config.number_or_none("attn_logit_softcapping", 50);
  model.logit_cap = request.config.number_or_none("final_logit_softcapping", 30);
  return model.build();
}

Parts gemma3(const Request& request) {
  const Config& config = request.config;
  config.require_none("attn_logit_softcapping");  // transformers reads it, but does not apply it.
  RotaryDecoder model = gemma(request, 262208, {.usual_base = 1e6, .layer_type = "full_attention"},
                              config.find("layer_types") ? 1 : config.size("sliding_window_pattern", 6));
  model.sliding_rope.emplace(
      config, model.heads.width, model.longest,
      RopeKeys{.base = "rope_local_base_freq", .layer_type = "sliding_attention", .is_scaled = false});
  model.norms_heads = true;
  model.logit_cap = config.number_or_none("final_logit_softcapping", 0);
  return model.build();
}

}  // namespace onnxq::models
